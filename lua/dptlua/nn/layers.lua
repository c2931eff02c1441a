--- The built-in layers by name: the common ones, and those of the files named at the end.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local folding = require "dptlua.nn.folding"
local layer = require "dptlua.nn.layer"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"

local ops = core.ops
local layers = {}

local define, define_stateless = layer.define, layer.define_stateless
local define_function, check_rank, make_weights =
   layer.define_function, layer.check_rank, layer.make_weights
local INIT, TENSOR = layer.INIT, layer.TENSOR

---@class dpt.Conv2d: dpt.WeightedLayer
local Conv2d = define("Conv2d", {
   filters = { "count", required = true, positional = true },
   kernel = { "pair", 3 },
   stride = { "pair", 1 },
   dilation = { "pair", 1 },
   groups = { "count", 1 },
   padding = { "padding", "valid" },
   bias = { "boolean", true },
   init = INIT,
   l1 = { "nonnegative" },
   l2 = { "nonnegative" },
})
layers.Conv2d = Conv2d

---@param shape integer[]
function Conv2d:build(shape)
   local settings = self.settings
   check_rank(shape, 4, "images, {batch, height, width, channels}")
   local channels, groups, kernel = shape[#shape], settings.groups, settings.kernel
   if channels % groups ~= 0 then
      errors.raise("groups (%d) must divide the input's %d channels", groups, channels)
   end
   kernel = type(kernel) == "table" and kernel or { kernel, kernel }
   local weight_shape = { settings.filters, kernel[1], kernel[2], channels // groups }
   make_weights(self, weight_shape, kernel[1] * kernel[2])
end

---@param x dpt.Tensor
---@param max_pool boolean? from a container that fuses the pooling after the layer
---@return dpt.Tensor
function Conv2d:forward(x, max_pool)
   local settings = self.settings
   return ops.conv2d(x, self.weight, self.bias, {
      stride = settings.stride,
      dilation = settings.dilation,
      groups = settings.groups,
      padding = settings.padding,
      max_pool = max_pool,
   })
end

---@class dpt.Dense: dpt.WeightedLayer
local Dense = define("Dense", {
   units = { "count", required = true, positional = true },
   bias = { "boolean", true },
   init = INIT,
   l1 = { "nonnegative" },
   l2 = { "nonnegative" },
})
layers.Dense = Dense

---@param shape integer[]
function Dense:build(shape)
   check_rank(shape, 1, "{..., features}")
   make_weights(self, { self.settings.units, shape[#shape] }, 1)
end

---@param x dpt.Tensor
---@return dpt.Tensor
function Dense:forward(x)
   return ops.dense(x, self.weight, self.bias)
end

---@class dpt.Norm: dpt.Layer
---@field scale dpt.Tensor
---@field shift dpt.Tensor

--- A norm's `scale` or `shift` that is switched off stays as it starts, in a buffer.
---@param norm dpt.Norm
---@param size integer
local function make_affine(norm, size)
   for field, value in pairs { scale = 1, shift = 0 } do
      local make = norm.settings[field] == false and module.buffer or module.parameter
      norm[field] = make(core.full({ size }, value))
   end
end

---@class dpt.BatchNorm: dpt.Norm
local BatchNorm = define("BatchNorm", {
   momentum = { "fraction", 0.99 },
   epsilon = { "positive", 1e-3 },
   sync = { "boolean", false },
   scale = { "boolean" },
   shift = { "boolean" },
})
layers.BatchNorm = BatchNorm

---@param shape integer[]
function BatchNorm:build(shape)
   check_rank(shape, 2, "{batch, ..., channels}")
   local zeros, ones = core.zeros { shape[#shape] }, core.ones { shape[#shape] }
   make_affine(self, shape[#shape])
   self.moving_mean, self.moving_variance = module.buffer(zeros), module.buffer(ones)
end

--- Containers pass the last two, to fuse what follows the layer into its pass.
---@param x dpt.Tensor
---@param relu boolean?
---@param residual dpt.Tensor?
---@return dpt.Tensor
function BatchNorm:forward(x, relu, residual)
   local settings = self.settings
   return ops.batch_norm(
      x,
      self.scale,
      self.shift,
      self.moving_mean,
      self.moving_variance,
      residual,
      {
         training = self.training and not module.frozen[self],
         momentum = settings.momentum,
         epsilon = settings.epsilon,
         sync = settings.sync,
         relu = relu,
      }
   )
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
   return define_stateless(name, rules, function(self, x)
      return op(x, self.settings)
   end)
end

---@class dpt.LayerNorm: dpt.Norm
local LayerNorm = define("LayerNorm", {
   epsilon = { "positive", 1e-3 },
   scale = { "boolean" },
   shift = { "boolean" },
})
layers.LayerNorm = LayerNorm

---@param shape integer[]
function LayerNorm:build(shape)
   check_rank(shape, 1, "{..., features}")
   make_affine(self, shape[#shape])
end

---@param x dpt.Tensor
---@return dpt.Tensor
function LayerNorm:forward(x)
   return ops.layer_norm(x, self.scale, self.shift, { epsilon = self.settings.epsilon })
end

layers.MaxPool = define_pooling("MaxPool", ops.max_pool)
layers.AvgPool = define_pooling("AvgPool", ops.avg_pool)
layers.GlobalAvgPool = define_function("GlobalAvgPool", ops.global_avg_pool)
layers.ReLU = define_function("ReLU", ops.relu)
layers.Sigmoid = define_function("Sigmoid", folding.remembering "sigmoid")
layers.Tanh = define_function("Tanh", ops.tanh)
layers.GELU = define_function("GELU", ops.gelu)
layers.SiLU = define_function("SiLU", ops.silu)
layers.Softmax = define_function("Softmax", folding.remembering "softmax")

layers.ELU = define_stateless(
   "ELU",
   { alpha = { "number", 1, positional = true } },
   function(self, x)
      return ops.elu(x, self.settings.alpha)
   end
)

local LEAKY = { slope = { "number", 0.3, positional = true } }
layers.LeakyReLU = define_stateless("LeakyReLU", LEAKY, function(self, x)
   return ops.leaky_relu(x, self.settings.slope)
end)

local CAST = { dtype = { options.one_of { "f32", "bf16" }, required = true, positional = true } }
layers.Cast = define_stateless("Cast", CAST, function(self, x)
   return options.check("the input", x, TENSOR):to(self.settings.dtype)
end)

layers.Flatten = define_function("Flatten", function(x)
   options.check("the input", x, TENSOR)
   return x:reshape { x:size(1), -1 }
end)

local DROPOUT = { rate = { "fraction", required = true, positional = true } }
layers.Dropout = define_stateless("Dropout", DROPOUT, function(self, x)
   if self.training and self.settings.rate > 0 then
      return ops.dropout(x, self.settings.rate)
   end
   -- A handle of its own, so that closing the result leaves the input open.
   return options.check("the input", x, TENSOR):to(x:dtype())
end)

for _, family in ipairs { "merging", "shaping", "tokens", "windows" } do
   for name, class in pairs(require("dptlua.nn." .. family)) do
      layers[name] = class
   end
end

return layers
