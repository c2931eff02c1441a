--- Text and numbers for the page. All that comes from the user passes through here.
local format = require "dptlua.format"
local names = require "dptlua.tracking.names"

local html = {}

local ENTITIES =
   { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }

--- Safe between tags and in a quoted attribute.
---@param value any
---@return string
function html.text(value)
   return (names.utf8(tostring(value)):gsub("[&<>\"']", ENTITIES))
end

--- Four significant digits, or all of a whole number's. A dash stands for no number.
---@param value any
---@return string
function html.number(value)
   if type(value) ~= "number" then
      return "–"
   elseif value ~= value then
      return "NaN"
   elseif math.abs(value) >= 1e3 and math.abs(value) < 1e12 then
      return (value < 0 and "-" or "") .. format.count(math.floor(math.abs(value) + 0.5))
   end
   return ("%.4g"):format(value)
end

--- Joins what `render` makes of each entry.
---@generic T
---@param list T[]
---@param render fun(entry: T, index: integer): string
---@return string
function html.each(list, render)
   local parts = {}
   for index, entry in ipairs(list) do
      parts[index] = render(entry, index)
   end
   return table.concat(parts)
end

return html
