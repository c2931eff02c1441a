--- Layers that change values, keep the shape and learn nothing.
local core = require "dptlua.core"
local folding = require "dptlua.nn.folding"
local layer = require "dptlua.nn.layer"
local options = require "dptlua.options"

local ops = core.ops
local activations = {}

activations.ReLU = layer.define_function("ReLU", ops.relu)
activations.Sigmoid = layer.define_function("Sigmoid", folding.remembering "sigmoid")
activations.Tanh = layer.define_function("Tanh", ops.tanh)
activations.GELU = layer.define_function("GELU", ops.gelu)
activations.SiLU = layer.define_function("SiLU", ops.silu)
activations.Softmax = layer.define_function("Softmax", folding.remembering "softmax")

local ELU = { alpha = { "number", 1, positional = true } }
activations.ELU = layer.define_stateless("ELU", ELU, function(self, x)
   return ops.elu(x, self.settings.alpha)
end)

local LEAKY = { slope = { "number", 0.3, positional = true } }
activations.LeakyReLU = layer.define_stateless("LeakyReLU", LEAKY, function(self, x)
   return ops.leaky_relu(x, self.settings.slope)
end)

local CAST = { dtype = { options.one_of { "f32", "bf16" }, required = true, positional = true } }
activations.Cast = layer.define_stateless("Cast", CAST, function(self, x)
   return layer.check_tensor(x):to(self.settings.dtype)
end)

local DROPOUT = { rate = { "fraction", required = true, positional = true } }
activations.Dropout = layer.define_stateless("Dropout", DROPOUT, function(self, x)
   if self.training and self.settings.rate > 0 then
      return ops.dropout(x, self.settings.rate)
   end
   -- A handle of its own, so that closing the result leaves the input open.
   return layer.check_tensor(x):to(x:dtype())
end)

---@type dpt.OptionKind
local FACTORS = {
   "a number, or a list with one for each channel",
   function(value)
      return options.is_finite(value) or options.is_list_of(value, options.is_finite)
   end,
}

--- Making a tensor would wait for the device at every step.
---@type table<number[], dpt.Tensor>
local uploaded = setmetatable({}, { __mode = "k" })

---@param factors number|number[]
---@param x dpt.Tensor
---@return dpt.Operand
local function operand(factors, x)
   if type(factors) == "number" then
      return factors + 0.0
   elseif not uploaded[factors] or uploaded[factors]:device() ~= x:device() then
      uploaded[factors] = core.tensor(factors, { device = x:device() })
   end
   return uploaded[factors]:to(x:dtype())
end

local RESCALE = { scale = { FACTORS, required = true, positional = true }, offset = { FACTORS, 0 } }
activations.Rescale = layer.define_stateless("Rescale", RESCALE, function(self, x)
   local floats <close> = layer.check_tensor(x):to(x:dtype() == "bf16" and "bf16" or "f32")
   local scaled <close> = floats * operand(self.settings.scale, floats)
   return scaled + operand(self.settings.offset, floats)
end)

local BOUNDS = { min = { "number" }, max = { "number" } }
activations.Clamp = layer.define_stateless("Clamp", BOUNDS, function(self, x)
   return ops.clamp(x, self.settings.min, self.settings.max)
end)

return activations
