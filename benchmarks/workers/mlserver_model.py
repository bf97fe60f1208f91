"""An MLServer model that does nothing."""

from mlserver import MLModel
from mlserver.types import InferenceRequest, InferenceResponse


class Nothing(MLModel):  # type: ignore[misc]
    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        return InferenceResponse(model_name=self.name, outputs=[])
