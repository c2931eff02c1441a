--- Layers that normalise their input, and then scale and shift it.
local core = require "dptlua.core"
local layer = require "dptlua.nn.layer"
local module = require "dptlua.nn.module"

local ops = core.ops
local norms = {}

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
local BatchNorm = layer.define("BatchNorm", {
   momentum = { "fraction", 0.99 },
   epsilon = { "positive", 1e-3 },
   sync = { "boolean", false },
   scale = { "boolean" },
   shift = { "boolean" },
})
norms.BatchNorm = BatchNorm

---@param shape integer[]
function BatchNorm:build(shape)
   layer.check_least_rank(shape, 2, "{batch, ..., channels}")
   local zeros, ones = core.zeros { shape[#shape] }, core.ones { shape[#shape] }
   make_affine(self, shape[#shape])
   self.moving_mean, self.moving_variance = module.buffer(zeros), module.buffer(ones)
end

--- Containers pass the last three, to fuse what surrounds the layer into its pass.
---@param x dpt.Tensor
---@param relu boolean?
---@param residual dpt.Tensor?
---@param bias dpt.Tensor?
---@return dpt.Tensor
function BatchNorm:forward(x, relu, residual, bias)
   local settings = self.settings
   return ops.batch_norm(
      x,
      self.scale,
      self.shift,
      self.moving_mean,
      self.moving_variance,
      residual,
      bias,
      {
         training = self.training and not module.frozen[self],
         momentum = settings.momentum,
         epsilon = settings.epsilon,
         sync = settings.sync,
         relu = relu,
      }
   )
end

---@class dpt.LayerNorm: dpt.Norm
local LayerNorm = layer.define("LayerNorm", {
   epsilon = { "positive", 1e-3 },
   scale = { "boolean" },
   shift = { "boolean" },
})
norms.LayerNorm = LayerNorm

---@param shape integer[]
function LayerNorm:build(shape)
   layer.check_least_rank(shape, 1, "{..., features}")
   make_affine(self, shape[#shape])
end

---@param x dpt.Tensor
---@return dpt.Tensor
function LayerNorm:forward(x)
   return ops.layer_norm(x, self.scale, self.shift, { epsilon = self.settings.epsilon })
end

return norms
