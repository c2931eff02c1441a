--- How a built-in layer is defined. Each keeps its checked options in `settings`, as plain data.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"

local layer = {}

---@type dpt.OptionKind
layer.TENSOR = { "a tensor", core.is_tensor }

---@class dpt.Layer: dpt.Module
---@field settings table<string, any>

---@param name string
---@param rules table<string, dpt.OptionRule>
---@return any class
function layer.define(name, rules)
   rules.name = { module.NAME }
   return module.class(name, function(given)
      local settings = options.read("nn." .. name, given, rules)
      local fields = { name = settings.name, settings = settings }
      settings.name = nil
      return fields
   end)
end

-- What is left of the deviation of a standard normal that is cut at 2.
local TRUNCATED_DEVIATION = 0.87962566

---@type table<string, fun(shape: integer[], fan_in: integer, fan_out: integer): dpt.Tensor>
layer.initializers = {
   glorot_uniform = function(shape, fan_in, fan_out)
      local limit = math.sqrt(6 / (fan_in + fan_out))
      return core.draw(shape, "uniform", 2 * limit, -limit)
   end,
   he_normal = function(shape, fan_in)
      return core.draw(shape, "truncated_normal", math.sqrt(2 / fan_in) / TRUNCATED_DEVIATION, 0)
   end,
}
layer.INIT = { options.one_of(options.sorted_keys(layer.initializers)), "glorot_uniform" }

---@class dpt.WeightedLayer: dpt.Layer
---@field weight dpt.Tensor
---@field bias dpt.Tensor?

---@param owner dpt.WeightedLayer
---@param shape integer[] outputs first and inputs last
---@param cells integer of the kernel
function layer.make_weights(owner, shape, cells)
   local initialize = layer.initializers[owner.settings.init]
   local values <close> = initialize(shape, cells * shape[#shape], cells * shape[1])
   owner.weight = module.parameter(values)
   owner.bias = owner.settings.bias and module.parameter(core.zeros { shape[1] }) or nil
end

---@param shape integer[]
---@param rank integer
---@param wanted string
function layer.check_rank(shape, rank, wanted)
   if #shape < rank then
      errors.raise("the input must be %s, not shape %s", wanted, format.shape(shape))
   end
end

--- Defines a layer that has no arrays.
---@param name string
---@param rules table<string, dpt.OptionRule>
---@param forward fun(self: dpt.Layer, x: dpt.Tensor): dpt.Tensor
---@return fun(options: table?): dpt.Layer
function layer.define_stateless(name, rules, forward)
   local class = layer.define(name, rules)
   class.forward = forward
   return class
end

---@param name string
---@param op fun(x: dpt.Tensor): dpt.Tensor
---@return fun(options: table?): dpt.Layer
function layer.define_function(name, op)
   return layer.define_stateless(name, {}, function(_, x)
      return op(x)
   end)
end

return layer
