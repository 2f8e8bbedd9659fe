"""Models in timm's and transformers' layouts with seeded weights, and a hub on loopback."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import safetensors.torch
import timm
import torch

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
TINY = {"depth": 4, "embed_dim": 24, "num_heads": 2, "patch_size": 8}


def timm_folder(folder, model, architecture, arguments, size, statistics, file="model.safetensors"):
    folder.mkdir(parents=True)
    settings = {"input_size": [3, size, size], "mean": statistics[0], "std": statistics[1]}
    config = {"architecture": architecture, "num_classes": 0, "pretrained_cfg": settings}
    (folder / "config.json").write_text(json.dumps(config | {"model_args": arguments}))
    save = safetensors.torch.save_file if file.endswith("safetensors") else torch.save
    save(model.state_dict(), folder / file)
    return folder


def tiny_vit(folder, seed=0, statistics=([0.2, 0.3, 0.4], [0.5, 0.6, 0.7])):
    torch.manual_seed(seed)
    model = timm.create_model("vit_tiny_patch16_224", img_size=32, num_classes=0, **TINY).eval()
    timm_folder(folder, model, "vit_tiny_patch16_224", TINY, 32, statistics)
    return model


@contextmanager
def hub():
    """`.commits` has a list of folders for each repository, whose last is `main`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            token = self.headers.get("Authorization", "").removeprefix("Bearer ")
            repository, _, rest = self.path[1:].partition("/resolve/")
            revision, _, name = rest.partition("/")
            server.requests.append((repository, revision, name, token))
            commits = {commit_of(folder): folder for folder in server.commits.get(repository, ())}
            commit = [*commits][-1] if commits and revision == "main" else revision
            if not commits:
                return self.answer(401, {"X-Error-Code": "RepoNotFound"})
            if repository in server.gated and token != server.gated[repository]:
                return self.answer(403 if token else 401, {"X-Error-Code": "GatedRepo"})
            if commit not in commits:
                return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
            if not (file := commits[commit] / name).is_file():
                return self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
            content = file.read_bytes()
            etag = f'"{hashlib.sha256(content).hexdigest()}"'
            self.answer(200, {"X-Repo-Commit": commit, "ETag": etag}, content)

        do_HEAD = do_GET

        def answer(self, status, headers, content=b""):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.commits, server.gated, server.requests = {}, {}, []
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


def commit_of(folder):
    return hashlib.sha1(folder.name.encode()).hexdigest()
