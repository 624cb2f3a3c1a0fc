"""LitServe with its fast queue and one worker, with and without its batching."""

import argparse

import litserve
import numpy as np
from graph import Graph, positions


class Locate(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self.graph = Graph()

    def decode_request(self, request):
        return self.graph.encode(request["tracks"])

    def batch(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return inputs

    def predict(self, inputs):
        if self.max_batch_size == 1:
            return self.graph.run(inputs)
        return np.split(self.graph.run(np.concatenate(inputs)), np.cumsum([len(one) for one in inputs])[:-1])

    def encode_response(self, output):
        return positions(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--batch", type=int)
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    given = parser.parse_args()
    api = Locate(max_batch_size=given.batch, batch_timeout=0.001 if given.batch > 1 else 0.0)
    server = litserve.LitServer(api, accelerator="cpu", devices=1, fast_queue=True)
    server.run(given.host, given.port, log_level="warning", generate_client_file=False)
