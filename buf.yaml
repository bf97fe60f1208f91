version: v2
modules:
  - path: protos
lint:
  use:
    - STANDARD
    - COMMENT_FIELD
    - COMMENT_RPC
    - COMMENT_SERVICE
  except:
    # Google's AIPs return the resource itself, and share messages between RPCs.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - FILE
