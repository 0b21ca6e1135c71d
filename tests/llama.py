"""A real llama.cpp server with a small chat model, which tests/install_full.sh installs.

    with Llama() as server:
        openai.OpenAI(base_url=server.openai_url, api_key="none")

The model writes fluent text and obeys a schema, but it is too small to judge well.
Run as a module, this downloads the model and converts it to llama.cpp's format.
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx

from tests.harness import ROOT, eventually, free_port

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEIGHTS = ROOT / ".cache" / "smollm2-135m-instruct.gguf"


class Llama:
    model = "smollm2"

    def __init__(self):
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.openai_url = f"{self.url}/v1"
        self.env = {"OPENAI_BASE_URL": self.openai_url, "OPENAI_API_KEY": "none"}

    def __enter__(self):
        program = shutil.which("llama-server", path=ROOT / ".cache/llama/bin")
        program = program or shutil.which("llama-server")
        assert program and WEIGHTS.exists(), "Run tests/install_full.sh first."
        # One thread: several wait for each other, which takes minutes on a busy machine.
        options = f"--host 127.0.0.1 --port {self._port} --alias {self.model} --ctx-size 4096"
        options += " --parallel 1 --threads 1 --seed 1 --no-warmup --offline"
        self._log = tempfile.TemporaryFile("w+")
        self._process = subprocess.Popen(
            [program, "--model", WEIGHTS, *options.split()], stdout=self._log, stderr=self._log
        )
        try:
            eventually(self._is_ready, timeout_s=120)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        self._log.close()

    def _is_ready(self):
        if self._process.poll() is not None:
            self._log.seek(0)
            raise AssertionError(self._log.read())
        try:
            return httpx.get(f"{self.url}/health").is_success
        except httpx.TransportError:
            return False


def convert():
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    def read(name):
        return json.loads(Path(hf_hub_download(SOURCE, name)).read_text())

    config, vocabulary = read("config.json"), read("tokenizer.json")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    draft = WEIGHTS.with_suffix(".part")
    draft.parent.mkdir(exist_ok=True)
    writer = gguf.GGUFWriter(draft, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    ids = vocabulary["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in vocabulary["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(vocabulary["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read("tokenizer_config.json")["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(SOURCE, "model.safetensors")).items():
        weights, kind = tensor.float().numpy(), gguf.GGMLQuantizationType.F32
        if count := heads.get(name.split(".")[-2]):
            # Transformers rotates the two halves of a head; llama.cpp, neighbouring pairs.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 2:
            kind = gguf.GGMLQuantizationType.Q8_0
        known_as = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(known_as, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.replace(WEIGHTS)


if __name__ == "__main__" and not WEIGHTS.exists():
    convert()
