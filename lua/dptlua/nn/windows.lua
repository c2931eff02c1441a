--- Convolutions and poolings. Those of sequences are special cases of those of images.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local layer = require "dptlua.nn.layer"
local options = require "dptlua.options"

local ops = core.ops
local windows = {}

local IMAGES, SEQUENCES = layer.IMAGES, "sequences, {batch, steps, channels}"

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

---@param conv dpt.WeightedLayer
---@param shape integer[] of its weight, to which a group's channels are added
---@param cells integer of the kernel
---@param channels integer
local function make_filters(conv, shape, cells, channels)
   local groups = conv.settings.groups
   if channels % groups ~= 0 then
      errors.raise("groups (%d) must divide the input's %d channels", groups, channels)
   end
   table.insert(shape, channels // groups)
   layer.make_weights(conv, shape, cells * shape[#shape], cells * shape[1])
end

---@class dpt.Conv2d: dpt.WeightedLayer
local Conv2d = layer.define_weighted("Conv2d", {
   filters = { "count", required = true, positional = true },
   kernel = { "pair", 3 },
   stride = { "pair", 1 },
   dilation = { "pair", 1 },
   groups = { "count", 1 },
   padding = { "padding", "valid" },
})
windows.Conv2d = Conv2d

---@param shape integer[]
function Conv2d:build(shape)
   layer.check_rank(shape, 4, IMAGES)
   local height, width = layer.both(self.settings.kernel)
   make_filters(self, { self.settings.filters, height, width }, height * width, shape[4])
end

---@param x dpt.Tensor
---@param max_pool boolean? from a container that fuses the pooling after the layer
---@param leaves_bias boolean? from a container that has the batch norm after the layer add it
---@return dpt.Tensor
function Conv2d:forward(x, max_pool, leaves_bias)
   local settings = self.settings
   return ops.conv2d(x, self.weight, not leaves_bias and self.bias or nil, {
      stride = settings.stride,
      dilation = settings.dilation,
      groups = settings.groups,
      padding = settings.padding,
      max_pool = max_pool,
   })
end

---@class dpt.Conv1d: dpt.WeightedLayer
local Conv1d = layer.define_weighted("Conv1d", {
   filters = { "count", required = true, positional = true },
   kernel = { "count", 3 },
   stride = { "count", 1 },
   dilation = { "count", 1 },
   groups = { "count", 1 },
   padding = { options.one_of { "valid", "same", "causal" }, "valid" },
})
windows.Conv1d = Conv1d

---@param shape integer[]
function Conv1d:build(shape)
   layer.check_rank(shape, 3, SEQUENCES)
   local kernel = self.settings.kernel
   make_filters(self, { self.settings.filters, kernel }, kernel, shape[3])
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
local DepthwiseConv2d = layer.define_weighted("DepthwiseConv2d", {
   kernel = { "pair", 3, positional = true },
   multiplier = { "count", 1 },
   stride = { "pair", 1 },
   dilation = { "pair", 1 },
   padding = { "padding", "valid" },
})
windows.DepthwiseConv2d = DepthwiseConv2d

---@param shape integer[]
function DepthwiseConv2d:build(shape)
   layer.check_rank(shape, 4, IMAGES)
   local height, width = layer.both(self.settings.kernel)
   local cells, channels, multiplier = height * width, shape[4], self.settings.multiplier
   local weight_shape = { channels * multiplier, height, width, 1 }
   -- The fans are Keras's, which counts all channels as inputs.
   layer.make_weights(self, weight_shape, cells * channels, cells * multiplier)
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
      kernel = { "pair", 2, positional = true },
      stride = { "pair" },
      padding = { "padding", "valid" },
   }
   return layer.define_stateless(name, rules, function(self, x)
      return op(x, self.settings)
   end)
end

windows.MaxPool = define_pooling("MaxPool", ops.max_pool)
windows.AvgPool = define_pooling("AvgPool", ops.avg_pool)
windows.GlobalAvgPool = layer.define_function("GlobalAvgPool", ops.global_avg_pool)

---@param name string
---@param op fun(x: dpt.Tensor, options: table?): dpt.Tensor
---@return fun(options: table?): dpt.Layer
local function define_pooling_1d(name, op)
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

windows.MaxPool1d = define_pooling_1d("MaxPool1d", ops.max_pool)
windows.AvgPool1d = define_pooling_1d("AvgPool1d", ops.avg_pool)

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
