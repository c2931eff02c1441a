--- Convolutions and poolings that are special cases of those on images.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local initializers = require "dptlua.nn.initializers"
local layer = require "dptlua.nn.layer"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"

local ops = core.ops
local windows = {}

local IMAGES = "images, {batch, height, width, channels}"
local SEQUENCES = "sequences, {batch, steps, channels}"

--- Applies an op for images to sequences, as images that are one cell high.
---@param x dpt.Tensor
---@param op fun(images: dpt.Tensor, ...: any): dpt.Tensor
---@param ... any
---@return dpt.Tensor
local function as_images(x, op, ...)
   local shape = layer.check_input(x, 3, SEQUENCES)
   local images <close> = x:reshape { shape[1], 1, shape[2], shape[3] }
   local output <close> = op(images, ...)
   local sizes = output:shape()
   return output:reshape(#sizes == 4 and { sizes[1], sizes[3], sizes[4] } or sizes)
end

---@class dpt.Conv1d: dpt.WeightedLayer
local Conv1d = layer.define("Conv1d", {
   filters = { "count", required = true, positional = true },
   kernel = { "count", 3 },
   stride = { "count", 1 },
   dilation = { "count", 1 },
   groups = { "count", 1 },
   padding = { options.one_of { "valid", "same", "causal" }, "valid" },
   bias = { "boolean", true },
   init = layer.INIT,
   l1 = { "nonnegative" },
   l2 = { "nonnegative" },
})
windows.Conv1d = Conv1d

---@param shape integer[]
function Conv1d:build(shape)
   layer.check_rank(shape, 3, SEQUENCES)
   local settings, channels = self.settings, shape[#shape]
   if channels % settings.groups ~= 0 then
      errors.raise("groups (%d) must divide the input's %d channels", settings.groups, channels)
   end
   local weight_shape = { settings.filters, settings.kernel, channels // settings.groups }
   layer.make_weights(self, weight_shape, settings.kernel)
end

---@param x dpt.Tensor
---@return dpt.Tensor
function Conv1d:forward(x)
   local settings = self.settings
   local is_causal = settings.padding == "causal"
   layer.check_input(x, 3, SEQUENCES)
   local before = is_causal and settings.dilation * (settings.kernel - 1) or 0
   local padded <close> = layer.pad(x, 2, before, 0)
   local weight <close> = self.weight:reshape { settings.filters, 1, settings.kernel, -1 }
   return as_images(padded, ops.conv2d, weight, self.bias, {
      stride = { 1, settings.stride },
      dilation = { 1, settings.dilation },
      groups = settings.groups,
      padding = is_causal and "valid" or settings.padding,
   })
end

---@class dpt.DepthwiseConv2d: dpt.WeightedLayer
local DepthwiseConv2d = layer.define("DepthwiseConv2d", {
   kernel = { "pair", 3, positional = true },
   multiplier = { "count", 1 },
   stride = { "pair", 1 },
   dilation = { "pair", 1 },
   padding = { "padding", "valid" },
   bias = { "boolean", true },
   init = layer.INIT,
   l1 = { "nonnegative" },
   l2 = { "nonnegative" },
})
windows.DepthwiseConv2d = DepthwiseConv2d

---@param shape integer[]
function DepthwiseConv2d:build(shape)
   layer.check_rank(shape, 4, IMAGES)
   local settings, channels = self.settings, shape[#shape]
   local kernel = settings.kernel
   kernel = type(kernel) == "table" and kernel or { kernel, kernel }
   local cells, filters = kernel[1] * kernel[2], channels * settings.multiplier
   -- The fans are Keras's, which counts all channels as inputs.
   local values <close> = initializers.draw(
      settings.init,
      { filters, kernel[1], kernel[2], 1 },
      cells * channels,
      cells * settings.multiplier
   )
   self.weight = module.parameter(values)
   self.bias = settings.bias and module.parameter(core.zeros { filters }) or nil
end

---@param x dpt.Tensor
---@return dpt.Tensor
function DepthwiseConv2d:forward(x)
   local settings = self.settings
   return ops.conv2d(x, self.weight, self.bias, {
      stride = settings.stride,
      dilation = settings.dilation,
      groups = self.weight:size(1) // settings.multiplier,
      padding = settings.padding,
   })
end

---@param name string
---@param op fun(x: dpt.Tensor, options: table?): dpt.Tensor
---@return fun(options: table?): dpt.Layer
local function define_pooling(name, op)
   local rules = {
      kernel = { "count", 2, positional = true },
      stride = { "count" },
      padding = { options.one_of { "valid", "same" }, "valid" },
   }
   return layer.define_stateless(name, rules, function(self, x)
      local settings = self.settings
      return as_images(x, op, {
         kernel = { 1, settings.kernel },
         stride = { 1, settings.stride or settings.kernel },
         padding = settings.padding,
      })
   end)
end

windows.MaxPool1d = define_pooling("MaxPool1d", ops.max_pool)
windows.AvgPool1d = define_pooling("AvgPool1d", ops.avg_pool)

---@param x dpt.Tensor
---@return dpt.Tensor
local function global_max_pool(x)
   local shape = layer.check_input(x, 4, IMAGES)
   local cells <close> = x:reshape { shape[1], shape[2] * shape[3], shape[4] }
   return cells:max(2)
end

windows.GlobalMaxPool = layer.define_function("GlobalMaxPool", global_max_pool)

windows.GlobalMaxPool1d = layer.define_function("GlobalMaxPool1d", function(x)
   return as_images(x, global_max_pool)
end)

windows.GlobalAvgPool1d = layer.define_function("GlobalAvgPool1d", function(x)
   return as_images(x, ops.global_avg_pool)
end)

return windows
