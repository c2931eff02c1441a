"""Sends models from Keras 2 and 3 through dptlua and back.

    python3 tests/oracles/check_keras.py [NAME...]

Each is saved in every form, and dptlua must predict as Keras does. dptlua then saves it as its own
file, loads that, and exports the weights; a fresh Keras model must load them and predict the same.
A NAME is one of tests/fixtures/keras/make.py or of keras.applications, such as MobileNetV2, or
the path of a model or an architecture that Keras 2 saved, which is then compared as it is.

Needs tensorflow, keras, tf_keras and a built ./dptlua. The exit status is 1 if anything differs.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/fixtures/keras"))
import make  # noqa: E402

TOLERANCE = 1e-4
SIDE = 96  # of the applications' images
FORMS = {
    "2": ["whole.h5", "parts_weights.h5", "zipped.keras"],
    "3": ["whole.h5", "parts.weights.h5", "zipped.keras"],
}
EXPORTS = ["out.h5", "out.weights.h5"]

FINISH = """
local inputs, named = {}, dpt.io.load "inputs.npz"
while named["arr_" .. #inputs] do
   inputs[#inputs + 1] = named["arr_" .. #inputs]
end
local output, outputs = dpt.no_grad(model, #inputs > 1 and inputs or inputs[1]), {}
for index, tensor in ipairs(dpt.is_tensor(output) and { output } or output) do
   outputs["arr_" .. index - 1] = tensor
end
dpt.io.save("outputs.npz", outputs)
model:save_keras_weights "out.h5"
model:save_keras_weights "out.weights.h5"
"""

IMPORT = """
local dpt = require "dptlua"
local model = dpt.load(arg[1])
model:save "ours.h5"
model = dpt.load "ours.h5"
"""

WITH_WEIGHTS = """
local dpt = require "dptlua"
local model = dpt.load(arg[1], { weights = arg[2] })
"""

WRITTEN_IN_LUA = """
local dpt = require "dptlua"
local nn = dpt.nn
local model = nn.Sequential {
   nn.Conv2d { 3, kernel = { 3, 2 } }, nn.ReLU(), nn.BatchNorm { momentum = 0.5 }, nn.Flatten(),
   nn.Dense { 4 }, nn.Tanh(), nn.Dense { 4 }, nn.Dense { 3 }, nn.Softmax(),
}
model(dpt.randn { 8, 4, 4, 3 })
for _, parameter in ipairs(model:parameters()) do
   parameter:assign(0.5 * dpt.randn(parameter:shape()))
end
model:eval()
"""


def build(keras, name):
    keras.backend.clear_session()
    if name in make.MODELS:
        return make.MODELS[name](keras)
    application = getattr(keras.applications, name)
    return application(weights=None, input_shape=(SIDE, SIDE, 3), classifier_activation=None)


def run_dptlua(folder, script, *arguments):
    command = [ROOT / "dptlua", "-", *arguments]
    subprocess.run(command, input=script + FINISH, text=True, cwd=folder, check=True)
    with np.load(folder / "outputs.npz") as outputs:
        return [outputs[f"arr_{index}"] for index in range(len(outputs))]


def report(what, expected, actual) -> bool:
    pairs = zip(expected, actual, strict=True)
    gap = max(np.abs(a - b).max() / max(np.abs(a).max(), 1) for a, b in pairs)
    is_same = gap <= TOLERANCE
    print(f"{'ok' if is_same else 'DIFFERS':8}{gap:8.1e}  {what}", flush=True)
    return is_same


def check_exports(version, name, folder, inputs, expected):
    for export in EXPORTS:
        fresh = build(make.VERSIONS[version], name)
        fresh.load_weights(str(folder / export))
        outputs = make.predict(fresh, inputs)
        yield report(f"Keras {version} reads {name} as {export}", expected, outputs)


def check_model(version, name, folder):
    rng = np.random.default_rng(1)
    model = build(make.VERSIONS[version], name)
    make.scramble(model, rng)
    inputs = make.draw_inputs(model, rng)
    expected = make.predict(model, inputs)
    np.savez(folder / "inputs.npz", *inputs)
    # Only a .keras file records that two models share a layer.
    for form in ["zipped.keras"] if name == "tied" else FORMS[version]:
        make.save(model, folder / form)
        outputs = run_dptlua(folder, IMPORT, form)
        yield report(f"dptlua reads Keras {version}'s {name} as {form}", expected, outputs)
    yield from check_exports(version, name, folder, inputs, expected)
    if name == "plain":
        print("and with the model written in Lua:")
        yield from check_exports(version, name, folder, inputs, run_dptlua(folder, WRITTEN_IN_LUA))


def check_file(path, folder):
    """An architecture alone is given weights by Keras."""
    rng, keras = np.random.default_rng(1), make.keras2
    if path.suffix == ".json":
        model, weights = keras.models.model_from_json(path.read_text()), folder / "weights.h5"
        make.scramble(model, rng)
        model.save_weights(str(weights))
    else:
        model, weights = keras.models.load_model(path, compile=False), path
    inputs = make.draw_inputs(model, rng)
    expected = make.predict(model, inputs)
    np.savez(folder / "inputs.npz", *inputs)
    outputs = run_dptlua(folder, WITH_WEIGHTS, path, weights)
    yield report(f"dptlua reads {path.name}: {model.count_params()} parameters", expected, outputs)
    make.scramble(model, rng)
    model.load_weights(str(folder / "out.h5"))
    yield report(f"Keras 2 reads {path.name} as out.h5", expected, make.predict(model, inputs))


def check(name, folder):
    if Path(name).is_file():
        yield from check_file(Path(name).resolve(), folder)
        return
    for version in make.VERSIONS:
        if (version, name) == ("2", "tied"):
            print("left out: tied in Keras 2, which cannot load it again itself")
        else:
            yield from check_model(version, name, folder)


def main() -> int:
    verdicts = []
    for name in sys.argv[1:] or make.MODELS:
        with tempfile.TemporaryDirectory() as folder:
            verdicts += check(name, Path(folder))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
