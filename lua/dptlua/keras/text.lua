--- Keras's JSON as plain data. Null becomes `false`, so that lists keep their lengths.
local errors = require "dptlua.errors"
local json = require "dptlua.json"

local MAX_DEPTH = 100

--- Looks before the parser does, which would recurse as deep as the text goes.
---@param text string
local function check_depth(text)
   local depth = 0
   for bracket in text:gsub("\\.", ""):gsub('"[^"]*"', ""):gmatch "[][{}]" do
      depth = depth + ((bracket == "[" or bracket == "{") and 1 or -1)
      if depth > MAX_DEPTH then
         errors.raise("the JSON is nested deeper than the limit of %d", MAX_DEPTH)
      end
   end
end

--- Some versions of Keras write tuples, shapes and arrays as objects.
local WRAPPERS = { __tuple__ = true, TensorShape = true, __numpy__ = true }

---@param value any
---@return any
local function unwrap(value)
   if type(value) ~= "table" then
      return value
   end
   for key, entry in pairs(value) do
      value[key] = unwrap(entry)
   end
   if not WRAPPERS[value.class_name] then
      return value
   end
   local inner = value.items or value.config or false
   return type(inner) == "table" and inner.value or inner
end

---@param text string
---@return any
return function(text)
   check_depth(text)
   local value, problem = json.decode(text, false)
   if problem then
      errors.raise("the JSON is malformed: %s", problem)
   end
   return unwrap(value)
end
