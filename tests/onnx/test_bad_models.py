"""Damaged, foreign and unsupported models are refused with the cause."""

import importlib
import json
import pickle
import sys

import numpy as np
import onnx
import pytest

from funcarr import numpy as fnp
from funcarr.onnx import from_onnx, to_onnx
from tests.onnx.models import assert_close, parse

WEIGHTS = np.arange(100.0)


@pytest.fixture
def model():
    return to_onnx(lambda x: x * WEIGHTS, 1.0)


def test_all_that_is_missing_is_listed_at_once():
    text = """g (float[2] x, bool c, string[1] s) => (float[2] y) {
        a = RoiAlign(x, x, x)
        b = other.Fused(a)
        d = Relu<leak = 1>(b)
        y = If(c) <then_branch = t () => (float[2] u) { u = RandomNormalLike(d) },
                   else_branch = e () => (float[2] v) { v = Identity(d) }>
    }"""
    listed = (
        "RandomNormalLike, Relu with the attribute leak, RoiAlign, other.Fused, the type STRING"
    )
    with pytest.raises(NotImplementedError, match=listed):
        from_onnx(parse(text))


def test_every_truncation_names_the_file(model, tmp_path):
    path = tmp_path / "modèle 1.json"  # onnx would take the format from the suffix
    for whole in (model, to_onnx(fnp.log1p, 1.0, portable=False)):
        data = whole.SerializeToString()
        path.write_bytes(data)
        from_onnx(path)
        for size in range(len(data)):
            path.write_bytes(data[:size])
            with pytest.raises(ValueError, match=r"modèle 1\.json.*truncated"):
                from_onnx(path)


@pytest.mark.parametrize(
    "data", [pickle.dumps({"w": 1}), b"PK\x03\x04" * 9, b"\x3a\xff\xff\xff\xff\x07", b"hello\n"]
)
def test_foreign_files(data, tmp_path):
    (tmp_path / "m.onnx").write_bytes(data)
    with pytest.raises(ValueError, match=r"m\.onnx.*another format"):
        from_onnx(str(tmp_path / "m.onnx"))


def test_an_operator_name_that_is_not_text(model, tmp_path):
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(b"Mul", b"M\xffl"))
    with pytest.raises(NotImplementedError, match=r"m\.onnx.*M.xffl"):
        from_onnx(tmp_path / "m.onnx")


def test_what_is_no_model(tmp_path):
    with pytest.raises(FileNotFoundError):
        from_onnx(tmp_path / "absent.onnx")
    with pytest.raises(ValueError, match="not a plain file"):
        from_onnx(tmp_path)
    with pytest.raises(TypeError, match="ModelProto or a path"):
        from_onnx(3)


@pytest.mark.parametrize("code", [onnx.TensorProto.DOUBLE, onnx.TensorProto.INT4])
def test_a_tensor_that_claims_to_be_huge(model, code):
    model.graph.initializer[0].dims[:], model.graph.initializer[0].data_type = [2**25] * 2, code
    with pytest.raises(ValueError, match="'weight' lacks the data it claims"):
        from_onnx(model)


@pytest.mark.parametrize("position", [0, 1])
def test_newer_versions(position):
    model = to_onnx(fnp.log1p, 1.0, portable=False)
    model.opset_import[position].version = 99
    with pytest.raises(ValueError, match=r"version 99 .* upgrade funcarr"):
        from_onnx(model)


def test_undefined_names_and_circular_functions():
    with pytest.raises(ValueError, match=r"uses \['z'\] before"):
        from_onnx(parse("g (float x) => (float y) { y = Add(x, z) }"))
    circle = '<domain: "other", opset_import: ["other": 1]> F (a) => (b) { b = other.F(a) }'
    with pytest.raises(ValueError, match="circle"):
        from_onnx(parse("g (float x) => (float y) { y = other.F(x) }", functions=circle))


def test_external_data_stays_inside_the_folder(model, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    function, params = from_onnx(folder / "m.onnx")
    assert_close(function(params, 2.0), 2 * WEIGHTS)
    with pytest.raises(ValueError, match="pass the model's path"):
        from_onnx(model)

    (tmp_path / "outside").write_bytes(WEIGHTS.tobytes())
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "up").symlink_to(tmp_path)
    for location in ("../outside", str(tmp_path / "outside"), "link", "up/outside"):
        model.graph.initializer[0].external_data[0].value = location
        (folder / "other.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(ValueError, match="outside the model's folder"):
            from_onnx(folder / "other.onnx")

    (folder / "w").write_bytes(b"short")
    with pytest.raises(ValueError, match=r"m\.onnx.*'weight'"):
        from_onnx(folder / "m.onnx")


def link(path, target):
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def test_a_cache_of_links_opens_and_does_not_leak(model, tmp_path):
    blobs, shared = tmp_path / "hub/models--a--b/blobs", tmp_path / "hub/blobs/ab"
    snapshot = blobs.parent / "snapshots/rev/onnx"
    for folder in (blobs, shared, snapshot):
        folder.mkdir(parents=True)
    onnx.save(model, blobs / "m", save_as_external_data=True, location="w", size_threshold=0)
    (blobs / "w").rename(blobs / "etag")
    link(snapshot / "m.onnx", "../../../blobs/m")
    link(snapshot / "w", "../../../blobs/etag")

    def check():
        function, params = from_onnx(snapshot / "m.onnx")
        assert_close(function(params, 2.0), 2 * WEIGHTS)

    check()
    for name in ("etag", "m"):  # blobs that several repositories share
        (blobs / name).rename(shared / name)
        link(blobs / name, f"../../blobs/ab/{name}")
        check()

    for secret in (tmp_path / "token", tmp_path / "hub/token", blobs.parent / "token"):
        secret.write_bytes(WEIGHTS.tobytes())
        for door in (blobs / "etag", snapshot / "w"):
            link(snapshot / "w", "../../../blobs/etag")
            link(door, secret)
            with pytest.raises(ValueError, match="outside the model's folder"):
                check()

    (blobs / "other").write_bytes(WEIGHTS.tobytes())
    link(snapshot / "w", "w")
    for location in ("../../../blobs/other", str(blobs / "other"), "w", "absent", ""):
        model.graph.initializer[0].external_data[0].value = location
        (shared / "m").write_bytes(model.SerializeToString())
        with pytest.raises(ValueError, match="cannot read"):
            check()


@pytest.mark.parametrize("name", ["os.getcwd", "concatenate", "pure_callback", "scan"])
def test_the_funcarr_domain_holds_only_pure_primitives(name):
    model = to_onnx(fnp.log1p, 1.0, portable=False)
    model.graph.node[0].op_type = name
    with pytest.raises(NotImplementedError, match=f"funcarr.{name}"):
        from_onnx(model)


@pytest.mark.parametrize(
    "params",
    [{"exponent": "2"}, {"exponent": {"failure": ["SystemExit", ""]}}, {"other": 1}, [], {}],
)
def test_the_funcarr_domain_takes_only_plain_parameters(params):
    model = to_onnx(lambda x: x**3, np.ones(2), portable=False)
    model.graph.node[0].attribute[0].s = json.dumps(params).encode()
    with pytest.raises(ValueError, match="integer_power"):
        from_onnx(model)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "funcarr.onnx")
    with pytest.raises(ImportError, match=r"pip install 'funcarr\[onnx\]'"):
        importlib.import_module("funcarr.onnx")
