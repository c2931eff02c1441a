--- Layers that rearrange or pad their input, and learn nothing.
local layer = require "dptlua.nn.layer"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"

local shaping = {}

shaping.Flatten = layer.define_function("Flatten", function(x)
   return layer.check_tensor(x):reshape { x:size(1), -1 }
end)

---@param value any
---@return boolean
local function is_cells(value)
   return type(value) == "number" and math.tointeger(value) ~= nil and value >= 0
end

---@type dpt.OptionKind
local SIZES = {
   "a list of sizes, of which one may be -1",
   function(value)
      return options.is_list_of(value, function(size)
         return size == -1 or is_cells(size) and size > 0
      end)
   end,
}

--- The sizes stand first in the table, as in `nn.Reshape { 7, 7, 64 }`.
local Reshape = module.class("Reshape", function(given)
   local sizes, named = layer.split_argument("nn.Reshape", given)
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
   return layer.check_tensor(x):reshape { x:size(1), table.unpack(self.settings.shape) }
end

---@param value any
---@param accepts fun(entry: any): any
---@return boolean
local function is_cells_or_pair(value, accepts)
   return is_cells(value) or options.is_list_of(value, accepts) and #value == 2
end

---@type dpt.OptionKind
local SIDES = {
   "a number of cells, {height, width}, or {{top, bottom}, {left, right}}",
   function(value)
      return is_cells_or_pair(value, function(side)
         return is_cells_or_pair(side, is_cells)
      end)
   end,
}

local PADDING = { padding = { SIDES, 1, positional = true } }
shaping.ZeroPad = layer.define_stateless("ZeroPad", PADDING, function(self, x)
   layer.check_input(x, 4, layer.IMAGES)
   local height, width = layer.both(self.settings.padding)
   local taller <close> = layer.pad(x, 2, layer.both(height))
   return layer.pad(taller, 3, layer.both(width))
end)

return shaping
