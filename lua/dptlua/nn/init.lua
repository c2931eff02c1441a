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
---@field Sequential dpt.LayerClass
---@field Residual dpt.LayerClass
---@field Conv2d dpt.LayerClass
---@field Dense dpt.LayerClass
---@field BatchNorm dpt.LayerClass
---@field MaxPool dpt.LayerClass
---@field AvgPool dpt.LayerClass
---@field GlobalAvgPool dpt.LayerClass
---@field Flatten dpt.LayerClass
---@field Dropout dpt.LayerClass
---@field ReLU dpt.LayerClass
---@field Sigmoid dpt.LayerClass
---@field Tanh dpt.LayerClass
---@field Softmax dpt.LayerClass
---@field GELU dpt.LayerClass
---@field SiLU dpt.LayerClass
---@field ELU dpt.LayerClass
---@field LeakyReLU dpt.LayerClass
---@field Cast dpt.LayerClass
---@field LayerNorm dpt.LayerClass
---@field SelfAttention dpt.LayerClass
---@field PatchEmbedding dpt.LayerClass
---@field ClassToken dpt.LayerClass
---@field PositionEmbedding dpt.LayerClass
---@field TakeToken dpt.LayerClass
---@field Graph dpt.LayerClass
---@field Add dpt.LayerClass
---@field Multiply dpt.LayerClass
---@field Concat dpt.LayerClass
---@field Conv1d dpt.LayerClass
---@field DepthwiseConv2d dpt.LayerClass
---@field MaxPool1d dpt.LayerClass
---@field AvgPool1d dpt.LayerClass
---@field GlobalMaxPool dpt.LayerClass
---@field GlobalMaxPool1d dpt.LayerClass
---@field GlobalAvgPool1d dpt.LayerClass
---@field Reshape dpt.LayerClass
---@field ZeroPad dpt.LayerClass
---@field Rescale dpt.LayerClass
---@field Clamp dpt.LayerClass
local nn = { module = module.define, parameter = module.parameter, buffer = module.buffer }
nn.Graph = require "dptlua.nn.graph" --[[@as dpt.LayerClass]]

for _, classes in ipairs { layers, containers.classes } do
   for name, class in pairs(classes) do
      nn[name] = class
   end
end

return nn
