--- What Tab does. It reads tables and metatables as they are, and so runs none of a user's code.
local columns = require "dptlua.columns"
local core = require "dptlua.core"

-- An entry may give these names to anything.
local _G, debug, ipairs, math, next, rawget = _G, debug, ipairs, math, next, rawget
local table, tonumber, type = table, tonumber, type

local NAME = "[%a_][%w_]*"
local INDENT, DEFAULT_WIDTH = "   ", 80

local _, TENSOR_METHODS = debug.getupvalue(core.tensor_metatable.__index, 1)

--- The tables in which a field of `value` is looked for, in order.
---@param value any
---@return table[]
local function sources_of(value)
   if core.is_tensor(value) then
      return { TENSOR_METHODS, { grad = false, requires_grad = false } }
   end
   local sources, seen = {}, {}
   while (type(value) == "table" or debug.getmetatable(value)) and not seen[value] do
      seen[value] = true
      sources[#sources + 1] = type(value) == "table" and value or nil
      value = rawget(debug.getmetatable(value) or {}, "__index")
   end
   return sources
end

---@param value any
---@param key any
---@return any
local function field_of(value, key)
   if key == "grad" and core.is_tensor(value) then
      return value.grad
   end
   for _, source in ipairs(sources_of(value)) do
      if rawget(source, key) ~= nil then
         return rawget(source, key)
      end
   end
end

--- The value of the path that `text` ends in, such as `model[1].weight`; nil if it is no such path.
---@param text string
---@return any
local function value_of(text)
   local before, position = text:match "^(.*)%[%s*(%d+)%s*%]$"
   if before then
      return field_of(value_of(before), tonumber(position))
   end
   local owner, _, key = text:match "^(.*)%[%s*([\"'])([^\"']*)%2%s*%]$"
   if owner then
      return field_of(value_of(owner), key)
   end
   local head, name = text:match("^(.-)(" .. NAME .. ")$")
   if not head then
      return nil
   elseif head:find "[^.]%.$" then
      return field_of(value_of(head:sub(1, -2)), name)
   end
   return field_of(_G, name)
end

--- Names with a leading underscore are offered only once that is typed.
---@param value any
---@param start string
---@param wants_methods boolean
---@return string[]
local function names_in(value, start, wants_methods)
   local names, seen = {}, {}
   for _, source in ipairs(sources_of(value)) do
      for key, field in next, source do
         local is_offered = type(key) == "string"
            and key:find("^" .. NAME .. "$")
            and key:find(start == "" and "^%a" or "^" .. start)
            and (not wants_methods or type(field) == "function")
         names[#names + 1] = is_offered and not seen[key] and key or nil
         seen[key] = true
      end
   end
   table.sort(names)
   return names
end

---@param names string[]
---@return string
local function lay_out(names)
   local widest, width = 0, core.terminal_width()
   for _, name in ipairs(names) do
      widest = math.max(widest, #name + 2)
   end
   local across = math.max((width > 0 and width or DEFAULT_WIDTH) // widest, 1)
   local rows, down = {}, (#names - 1) // across + 1
   for index, name in ipairs(names) do
      local row = (index - 1) % down + 1
      rows[row] = rows[row] or {}
      table.insert(rows[row], name)
   end
   return columns(rows, across)
end

---@param text string what comes before the cursor
---@return string? addition what all the names that fit go on with
---@return string? choices those names, if they have no more in common
return function(text)
   if text == "" or text:find "%s$" then
      return INDENT -- as in pasted code
   end
   local head, start = text:match "^(.-)([%w_]*)$"
   local owner, mark = head:match "^(.*[^.])([.:])$"
   local names = names_in(not owner and _G or value_of(owner), start, mark == ":")
   if #names == 0 then
      return nil
   end
   local first, last, shared = names[1], names[#names], #start
   while shared < #first and first:byte(shared + 1) == last:byte(shared + 1) do
      shared = shared + 1
   end
   if shared > #start then
      return first:sub(#start + 1, shared)
   end
   return nil, #names > 1 and lay_out(names) or nil
end
