--- Plain Lua data as JSON that loses nothing: floats keep their bits, integers stay integers, and
--- tensors are set aside to be stored as arrays.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local json = require "dptlua.json"

local state = {}

local MAX_DEPTH = 32
local KEY_TYPES = { boolean = true, number = true, string = true }

---@param a boolean|number|string
---@param b boolean|number|string
---@return boolean
local function comes_first(a, b)
   if type(a) ~= type(b) then
      return type(a) < type(b)
   elseif type(a) == "boolean" then
      return b and not a
   end
   return a < b
end

---@param value table
---@param path string
---@param holder string
---@return any[]
local function ordered_keys(value, path, holder)
   local keys = {}
   for key in next, value do
      if not KEY_TYPES[type(key)] then
         errors.raise("a %s cannot hold %s, which has a %s for a key", holder, path, type(key))
      end
      keys[#keys + 1] = key
   end
   table.sort(keys, comes_first)
   return keys
end

---@param value any
---@param path string
---@param depth integer
---@param packing { holder: string, tensors: dpt.Tensor[] }
---@return any
local function pack(value, path, depth, packing)
   local holder, tensors = packing.holder, packing.tensors
   if math.type(value) == "float" then
      return { float = ("%016x"):format((string.unpack("<i8", string.pack("<d", value)))) }
   elseif KEY_TYPES[type(value)] then
      return value
   elseif core.is_tensor(value) then
      tensors[#tensors + 1] = value
      return { array = #tensors, on_device = value:device() ~= "cpu" or nil }
   elseif type(value) ~= "table" or getmetatable(value) then
      local text = "a %s cannot hold %s, which is not a number, a string, a boolean, "
         .. "a tensor or a plain table"
      errors.raise(text, holder, path)
   elseif depth > MAX_DEPTH then
      errors.raise("a %s cannot hold %s: it holds itself, or is nested too deeply", holder, path)
   end
   local pairs_in_turn = {}
   for _, key in ipairs(ordered_keys(value, path, holder)) do
      local inner = path .. "." .. tostring(key)
      table.insert(pairs_in_turn, pack(key, inner, depth + 1, packing))
      table.insert(pairs_in_turn, pack(value[key], inner, depth + 1, packing))
   end
   return pairs_in_turn
end

---@param value any but nil
---@param holder string? what it is for, if not a checkpoint
---@return string text
---@return dpt.Tensor[] tensors
function state.encode(value, holder)
   local packing = { holder = holder or "checkpoint", tensors = {} }
   return json.encode(pack(value, holder and "value" or "state", 0, packing)), packing.tensors
end

---@param packed any
---@param get_tensor fun(number: integer): dpt.Tensor
---@return any
local function unpack(packed, get_tensor)
   if type(packed) ~= "table" then
      return packed
   elseif packed.float then
      return (string.unpack("<d", string.pack("<i8", tonumber(packed.float, 16))))
   elseif packed.array then
      local tensor = get_tensor(packed.array)
      return packed.on_device and tensor:to(core.set_default_device()) or tensor
   end
   local value = {}
   for index = 1, #packed, 2 do
      value[unpack(packed[index], get_tensor)] = unpack(packed[index + 1], get_tensor)
   end
   return value
end

--- Asks for the tensors in the order of their numbers.
---@param text string
---@param get_tensor fun(number: integer): dpt.Tensor
---@return any
function state.decode(text, get_tensor)
   return unpack(json.decode(text), get_tensor)
end

return state
