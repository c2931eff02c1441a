--- Layers, containers, and the means to write your own.
local containers = require "dptlua.nn.containers"
local importers = require "dptlua.importers"
local layers = require "dptlua.nn.layers"
local model_file = require "dptlua.model_file"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"
require "dptlua.nn.methods"

---@class dpt.Module
local Module = module.base
Module.summary = require "dptlua.nn.summary"
Module.save = model_file.save
Module.load_weights = importers.load_weights
Module.save_keras_weights = require "dptlua.keras.export"
options.guard_methods(Module, "model", module.is_layer)

---@alias dpt.LayerClass fun(options?: table): dpt.Module

---@class dpt.nn
--- Applies `{ layer, ... }` in turn. With `recompute` it keeps only its input for backward.
---@field Sequential dpt.LayerClass
--- Applies `{ layer, ... }` in turn, and adds the input, or what the layer `shortcut` makes of it.
--- It takes `recompute` too.
---@field Residual dpt.LayerClass
--- Convolves images with `{ filters }`. Options: `kernel` 3, `stride` 1, `dilation` 1, `groups` 1,
--- `padding` "valid", `bias` true, `init` "glorot_uniform", `l1`, `l2`.
---@field Conv2d dpt.LayerClass
--- Connects the last dimension fully to `{ units }`. Options: `bias` true, `init` "glorot_uniform",
--- `l1`, `l2`.
---@field Dense dpt.LayerClass
--- Normalises each channel over the batch. Options: `momentum` 0.99, `epsilon` 1e-3, `sync` false,
--- `scale` true, `shift` true.
---@field BatchNorm dpt.LayerClass
--- Keeps the greatest value of each window of `{ kernel }`, 2 by default. Options: `stride` as the
--- kernel, `padding` "valid".
---@field MaxPool dpt.LayerClass
--- Averages each window of `{ kernel }`, 2 by default. Options: `stride` as the kernel, `padding`
--- "valid".
---@field AvgPool dpt.LayerClass
--- Averages each channel of an image.
---@field GlobalAvgPool dpt.LayerClass
--- Makes one row of each sample.
---@field Flatten dpt.LayerClass
--- Zeroes a random `{ rate }` of the elements while training, and scales up the rest.
---@field Dropout dpt.LayerClass
--- Applies `tensor:relu` to its input.
---@field ReLU dpt.LayerClass
--- Applies `tensor:sigmoid` to its input.
---@field Sigmoid dpt.LayerClass
--- Applies `tensor:tanh` to its input.
---@field Tanh dpt.LayerClass
--- Applies `tensor:softmax` along the last dimension.
---@field Softmax dpt.LayerClass
--- Applies `tensor:gelu` to its input.
---@field GELU dpt.LayerClass
--- Applies `tensor:silu` to its input.
---@field SiLU dpt.LayerClass
--- Applies `tensor:elu` with `{ alpha }`, 1 by default.
---@field ELU dpt.LayerClass
--- Applies `tensor:leaky_relu` with `{ slope }`, 0.3 by default.
---@field LeakyReLU dpt.LayerClass
--- Converts to `{ dtype }`, which is "f32" or "bf16".
---@field Cast dpt.LayerClass
--- Normalises along the last dimension. Options: `epsilon` 1e-3, `scale` true, `shift` true.
---@field LayerNorm dpt.LayerClass
--- Attention among tokens with `{ heads }`, between learned projections.
---@field SelfAttention dpt.LayerClass
--- Turns each square of an image into a token of `{ width }`. Options: `patch` 16.
---@field PatchEmbedding dpt.LayerClass
--- Puts a learned token before the others.
---@field ClassToken dpt.LayerClass
--- Adds a learned vector for each position to the tokens.
---@field PositionEmbedding dpt.LayerClass
--- Keeps the token at `{ position }`, by default the first.
---@field TakeToken dpt.LayerClass
--- Runs `{ step, ... }` with any wiring. A step is a layer or `{ layer, from =, as = }`, and
--- `inputs` and `outputs` name the ends.
---@field Graph dpt.LayerClass
--- Adds up a list of tensors.
---@field Add dpt.LayerClass
--- Multiplies a list of tensors, element by element.
---@field Multiply dpt.LayerClass
--- Joins a list of tensors along `{ dim }`, by default the last.
---@field Concat dpt.LayerClass
--- Convolves `{batch, steps, channels}` with `{ filters }`. It has the options of `Conv2d`, and
--- `padding` may be "causal".
---@field Conv1d dpt.LayerClass
--- Convolves each channel alone with a `{ kernel }`, 3 by default. Options: `multiplier` 1,
--- `stride` 1, `dilation` 1, `padding` "valid", `bias` true, `init` "glorot_uniform", `l1`, `l2`.
---@field DepthwiseConv2d dpt.LayerClass
--- As `MaxPool`, along the steps of sequences.
---@field MaxPool1d dpt.LayerClass
--- As `AvgPool`, along the steps of sequences.
---@field AvgPool1d dpt.LayerClass
--- Keeps the greatest value of each channel of an image.
---@field GlobalMaxPool dpt.LayerClass
--- Keeps the greatest value of each channel of a sequence.
---@field GlobalMaxPool1d dpt.LayerClass
--- Averages each channel of a sequence.
---@field GlobalAvgPool1d dpt.LayerClass
--- Gives each sample the shape `{ size, ... }`, of which one may be -1.
---@field Reshape dpt.LayerClass
--- Surrounds images with `{ padding }` zeros, 1 by default. It is a number, `{height, width}` or
--- `{{top, bottom}, {left, right}}`.
---@field ZeroPad dpt.LayerClass
--- Multiplies by `{ scale }` and adds `offset`, 0 by default. Either may be a list by channel.
---@field Rescale dpt.LayerClass
--- Keeps values between `min` and `max`, of which one may be left out.
---@field Clamp dpt.LayerClass
local nn = { module = module.define, parameter = module.parameter, buffer = module.buffer }
nn.Graph = require "dptlua.nn.graph" --[[@as dpt.LayerClass]]

for _, classes in ipairs { layers, containers.classes } do
   for name, class in pairs(classes) do
      nn[name] = class
   end
end

return nn
