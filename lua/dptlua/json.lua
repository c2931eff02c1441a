--- JSON whose text is the same in every process.
local dkjson = require "dkjson"
local options = require "dptlua.options"

local json = {}

---@param value any
---@param keys table<string, true>
---@param seen table<table, true>
local function collect_keys(value, keys, seen)
   if type(value) == "table" and not seen[value] then
      seen[value] = true
      for key, entry in pairs(value) do
         if type(key) == "string" then
            keys[key] = true
         end
         collect_keys(entry, keys, seen)
      end
   end
end

--- Keys are sorted. NaN and infinities become null, and values that JSON lacks become their type.
---@param value any
---@param indent boolean?
---@return string
function json.encode(value, indent)
   local keys = {}
   collect_keys(value, keys, {})
   return dkjson.encode(value, {
      indent = indent,
      keyorder = options.sorted_keys(keys),
      exception = function(_, odd)
         return dkjson.quotestring("<" .. type(odd) .. ">")
      end,
   }) --[[@as string]]
end

--- Returns nil and the reason for text that is not JSON.
---@param text string
---@param null any what stands for null
---@return any value
---@return string? problem
function json.decode(text, null)
   -- Without metatables, so that the result is plain data; deep nesting overflows the stack.
   local is_done, value, rest, problem = pcall(dkjson.decode, text, 1, null, nil)
   if not is_done then
      return nil, "it is nested too deeply"
   elseif not problem and text:find("%S", rest) then
      return nil, ("there is more after its end, at byte %d"):format(text:find("%S", rest))
   end
   return value, problem
end

return json
