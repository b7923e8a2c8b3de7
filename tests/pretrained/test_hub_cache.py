"""Weights and data from a local mock of the Hub, and the identity of weights."""

import json
import shutil
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.torch import load_file, save_file

from mmcl_bench import api
from mmcl_bench.cli import fetch
from mmcl_bench.config.compose import compose
from mmcl_bench.data.locate import locate
from mmcl_bench.models.pretrained.weights import locate_weights, pin_revisions, weights_in
from mmcl_bench.results.record import Record
from mmcl_bench.scenarios.stream import Outline, Task
from mmcl_bench.training.plan import Parts, make_plan

OLD, NEW = "a" * 40, "b" * 40
COMMITS = {"main": NEW, "v1": OLD, OLD: OLD, NEW: NEW}


class MockHub(BaseHTTPRequestHandler):
    """Serves hub/COMMIT/ as every repository."""

    def do_HEAD(self):
        self.server.paths.append(self.path)
        parts = urlsplit(self.path).path.split("/")
        is_api = parts[1] == "api"
        commit = COMMITS.get((parts[6] if len(parts) > 6 else "main") if is_api else parts[1])
        headers = {"X-Error-Code": "RevisionNotFound"} if commit is None else {"X-Repo-Commit": commit}
        files = sorted(Path("hub", str(commit)).glob("*"))
        if commit is None:
            body = b"{}"
        elif not is_api:
            body = Path("hub", commit, parts[2]).read_bytes()
        elif "tree" in parts:
            entries = [
                {"type": "file", "path": f.name, "size": f.stat().st_size, "oid": hash_bytes(f.read_bytes())}
                for f in files
            ]
            body = json.dumps(entries).encode()
        else:
            body = json.dumps({"id": "a/b", "sha": commit, "siblings": [{"rfilename": f.name} for f in files]}).encode()
        self.send_response(200 if commit else 404)
        for name, value in (headers | {"Content-Length": len(body), "ETag": f'"{hash_bytes(body)}"'}).items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


def hash_bytes(content):
    return sha1(content).hexdigest()


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """The paths requested from the mock Hub."""
    with HTTPServer(("127.0.0.1", 0), MockHub) as server:
        server.paths, address = [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", address + "/{revision}/{filename}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 10)  # not the environment's value
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.paths
        server.shutdown()


def perturb_weights(directory):
    path = Path(directory, "model.safetensors")
    save_file({name: tensor + 1 for name, tensor in load_file(path).items()}, path)


def publish_model(directory):
    for commit in (OLD, NEW):
        shutil.copytree(directory, f"hub/{commit}")
    perturb_weights(f"hub/{NEW}")


def build_model(*overrides, modality="image"):
    outline = Outline([Task("", [0], [modality])], ["a"], False, {modality: [800]}, ["a"])
    return Parts.of(compose(list(overrides))).model(outline, 8000)


@pytest.mark.parametrize(
    ("name", "modality"),
    [("vit", "image"), ("timm", "image"), ("minilm", "text"), ("whisper", "audio"), ("clip", "image")],
)
def test_revision_selects_the_weights(tiny, requests, name, modality):
    publish_model(tiny / name)

    def get_first_parameter(pretrained, revision="null"):
        overrides = [f"backbone={name}", f"backbone.pretrained={pretrained}", f"backbone.revision={revision}"]
        return next(build_model(*overrides, modality=modality).parameters()).tolist()

    assert get_first_parameter("a/b", "v1") == get_first_parameter("a/b", OLD) == get_first_parameter(f"hub/{OLD}")
    assert get_first_parameter("a/b") == get_first_parameter(f"hub/{NEW}") != get_first_parameter(f"hub/{OLD}")


def test_a_fetched_revision_runs_without_a_request(tiny, requests, small, run):
    publish_model(tiny / "vit")
    overrides = ["backbone=vit", "backbone.pretrained=a/b", "backbone.revision=v1", "method=ncm"]
    fetch._fetch(compose([*small, *overrides]), set())
    requests.clear()
    record = run(*overrides)
    assert (record.provenance.weights, requests) == ({"backbone.image": OLD}, [])
    unpinned = compose(overrides[:2]).backbone
    assert weights_in(unpinned, ["image"]) == {"backbone.image": NEW}
    assert weights_in(pin_revisions(unpinned, record.provenance.weights), ["image"]) == {"backbone.image": OLD}


@pytest.mark.parametrize(
    ("overrides", "modality", "source", "absent", "is_needed"),
    [
        ("backbone=vit", "image", "vit", "preprocessor_config.json", True),
        ("backbone=whisper", "audio", "whisper", "preprocessor_config.json", True),
        ("backbone=siglip", "image", "siglip", "tokenizer*", True),
        ("backbone=minilm", "text", "minilm", "tokenizer*", True),
        ("backbone=minilm", "text", "minilm", "preprocessor_config.json", False),
        ("backbone=vit encoder@backbone.image=siglip", "image", "siglip", "tokenizer*", False),
    ],
)
def test_a_partial_snapshot_is_completed_once_and_only_if_needed(
    tiny, requests, overrides, modality, source, absent, is_needed
):
    publish_model(tiny / source)
    for path in locate_weights("a/b", "v1").directory.glob(absent):
        path.resolve().unlink()
        path.unlink()
    for expects_request in (is_needed, False):
        requests.clear()
        build_model(*overrides.split(), "backbone.pretrained=a/b", "backbone.revision=v1", modality=modality)
        assert bool(requests) == expects_request
        assert not any(NEW in path for path in requests)


def test_a_failed_download_gives_its_message(tiny, requests, monkeypatch):
    publish_model(tiny / "vit")
    with pytest.raises(api.UserError, match=r"a/b at revision v9 .*RevisionNotFoundError: 404"):
        locate_weights("a/b", "v9")
    Path(f"hub/{OLD}/model.safetensors").unlink()
    with pytest.raises(api.UserError, match=r"has no \*\.safetensors"):
        locate_weights("a/b", "v1")
    (locate_weights("a/b").directory / "preprocessor_config.json").unlink()

    def raise_overflow(*arguments, **options):
        raise OverflowError("first line\ntimeout is too large")

    monkeypatch.setattr("huggingface_hub.snapshot_download", raise_overflow)
    with pytest.raises(api.UserError, match=r"preprocessor_config.json of a/b .* first line timeout is too large"):
        build_model("backbone=vit", "backbone.pretrained=a/b")


@pytest.mark.parametrize("data", ["dataset=table dataset.hub=a/b", "dataset=mnist"])
def test_revision_selects_the_data(requests, data):
    for commit in (OLD, NEW):
        Path("hub", commit).mkdir(parents=True)
        pq.write_table(pa.table({"commit": [commit]}), f"hub/{commit}/train.parquet")

    def read_commit(*overrides):
        [directory] = locate(compose([*data.split(), *overrides]).dataset, Path("data"), Path("cache")).values()
        return pq.read_table(directory / "train.parquet")["commit"][0].as_py()

    assert read_commit() == NEW
    Path("data/mnist").mkdir(parents=True)  # local files of an unknown revision
    assert read_commit("dataset.revision=v1") == OLD
    requests.clear()
    assert (read_commit("dataset.revision=v1"), requests) == (OLD, [])
    with pytest.raises(api.UserError, match="RevisionNotFoundError: 404"):
        read_commit("dataset.revision=v9")


def test_a_revision_of_local_files_is_refused(tiny, run):
    with pytest.raises(api.UserError, match="revision=v1 requires a Hub name"):
        locate_weights(str(tiny / "vit"), "v1")
    with pytest.raises(api.UserError, match="revision=v1 requires data from exactly one Hub repository"):
        run("dataset=mnist", "dataset.path=.", "dataset.revision=v1")


def test_local_weights_are_identified_by_content(tiny):
    shutil.copytree(tiny / "vit", "w")

    def identify(path):
        return weights_in(compose(["backbone=vit", f"backbone.pretrained={path}"]).backbone, ["image", "text"])

    expected = identify(tiny / "vit")
    assert [identify(path) for path in ("w", "w/", "./w", Path("w").absolute())] == [expected] * 4
    perturb_weights("w")
    assert identify("w") != expected


def test_a_run_directory_follows_the_weights_and_not_their_path(tiny, small):
    shutil.copytree(tiny / "vit", "w")

    def get_run_directory(path):
        return make_plan(compose([*small, "backbone=vit", f"backbone.pretrained={path}"])).run_dir

    [expected] = {get_run_directory(path) for path in ("w", "w/", tiny / "vit")}
    perturb_weights("w")
    assert get_run_directory("w") != expected


@pytest.mark.parametrize("name", ["vit", "clip", "fusion"])
def test_a_format_1_record_is_recognized(backbone, name):
    config = compose(backbone(name)).as_json()["backbone"]
    stored = json.loads((Path(__file__).parents[1] / "stored_runs/format_1/results.json").read_text())
    for task in stored["tasks"]:
        task["modalities"] = ["image", "text"]
    nodes = [config] if name == "clip" else [config["image"], config["text"]]
    names = [node["pretrained"] for node in nodes if "pretrained" in node]
    stored["provenance"]["weights"] = {path: locate_weights(path).version for path in names}
    stored["config"]["backbone"] = {key: value for key, value in config.items() if key != "truncate_text"}
    record = Record.model_validate(stored)
    assert record.provenance.weights == weights_in(config, ["image", "text"]) != {}
    assert record.config["backbone"].get("truncate_text") == (True if name == "clip" else None)
