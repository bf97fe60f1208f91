"""Code generated from `protos/ticktree/v1` by `make protos`."""
