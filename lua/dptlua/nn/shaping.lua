--- Layers that rearrange, pad or rescale their input, and learn nothing.
local core = require "dptlua.core"
local layer = require "dptlua.nn.layer"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"

local shaping = {}

---@param value any
---@param count integer? how many there must be
---@param accepts fun(entry: any): any
---@return boolean
local function is_list_of(value, count, accepts)
   local found = 0
   for _ in pairs(type(value) == "table" and value or {}) do
      found = found + 1
      if not accepts(value[found]) then
         return false
      end
   end
   return found > 0 and found == (count or found)
end

---@param value any
---@return boolean
local function is_cells(value)
   return type(value) == "number" and math.tointeger(value) ~= nil and value >= 0
end

---@type dpt.OptionKind
local SIZES = {
   "a list of sizes, of which one may be -1",
   function(value)
      return is_list_of(value, nil, function(size)
         return size == -1 or is_cells(size) and size > 0
      end)
   end,
}

--- The sizes stand first in the table, as in `nn.Reshape { 7, 7, 64 }`.
local Reshape = module.class("Reshape", function(given)
   local named, sizes = {}, {}
   for key, value in pairs(options.check("nn.Reshape: the argument", given, "table")) do
      (math.type(key) and sizes or named)[key] = value
   end
   named[1] = next(sizes) and sizes
   local settings = options.read("nn.Reshape", named, {
      shape = { SIZES, required = true, positional = true },
      name = { module.NAME },
   })
   return { name = settings.name, settings = { shape = settings.shape } }
end)
shaping.Reshape = Reshape

---@param x dpt.Tensor
---@return dpt.Tensor
function Reshape:forward(x)
   options.check("the input", x, layer.TENSOR)
   return x:reshape { x:size(1), table.unpack(self.settings.shape) }
end

---@type dpt.OptionKind
local SIDES = {
   "a number of cells, {height, width}, or {{top, bottom}, {left, right}}",
   function(value)
      return is_cells(value)
         or is_list_of(value, 2, function(side)
            return is_cells(side) or is_list_of(side, 2, is_cells)
         end)
   end,
}

---@param value any
---@return any first
---@return any second
local function both(value)
   if type(value) == "table" then
      return value[1], value[2]
   end
   return value, value
end

local PADDING = { padding = { SIDES, 1, positional = true } }
shaping.ZeroPad = layer.define_stateless("ZeroPad", PADDING, function(self, x)
   layer.check_input(x, 4, "images, {batch, height, width, channels}")
   local height, width = both(self.settings.padding)
   local taller <close> = layer.pad(x, 2, both(height))
   return layer.pad(taller, 3, both(width))
end)

---@type dpt.OptionKind
local FACTORS = {
   "a number, or a list with one for each channel",
   function(value)
      return options.is_finite(value) or is_list_of(value, nil, options.is_finite)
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
shaping.Rescale = layer.define_stateless("Rescale", RESCALE, function(self, x)
   options.check("the input", x, layer.TENSOR)
   local floats <close> = x:to(x:dtype() == "bf16" and "bf16" or "f32")
   local scaled <close> = floats * operand(self.settings.scale, floats)
   return scaled + operand(self.settings.offset, floats)
end)

local BOUNDS = { min = { "number" }, max = { "number" } }
shaping.Clamp = layer.define_stateless("Clamp", BOUNDS, function(self, x)
   return core.ops.clamp(x, self.settings.min, self.settings.max)
end)

return shaping
