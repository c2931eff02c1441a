--- Numbers, shapes and tensors as people read them.
local core = require "dptlua.core"

local format = {}

local MAX_ELEMENTS_IN_FULL = 200
local LINE_WIDTH = 100
local GAP = "..."

---@param shape integer[]
---@return string
function format.shape(shape)
   return "{" .. table.concat(shape, ", ") .. "}"
end

--- As "28 x 28 x 1"; of several inputs, with "and" between them.
---@param shape integer[]|integer[][]
---@return string
function format.sample_shape(shape)
   if type(shape[1]) ~= "table" then
      return #shape > 0 and table.concat(shape, " x ") or "one number"
   end
   local parts = {}
   for index, part in ipairs(shape) do
      parts[index] = format.sample_shape(part --[[@as integer[] ]])
   end
   return table.concat(parts, " and ")
end

---@param count integer
---@param noun string
---@return string
function format.plural(count, noun)
   return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

--- Users' text with its control characters spelt out, so that it cannot steer a terminal.
---@param text string
---@return string
function format.printable(text)
   return (
      text:gsub("%c", function(character)
         return ("\\%d"):format(character:byte())
      end)
   )
end

--- With commas between thousands.
---@param count integer
---@return string
function format.count(count)
   return (tostring(count):reverse():gsub("%d%d%d", "%0,"):gsub(",$", ""):reverse())
end

--- Images a second, with more decimals for a large model on a CPU.
---@param rate number
---@return string
function format.rate(rate)
   return (rate < 1 and "%.3f" or "%.1f"):format(rate)
end

--- As m:ss or h:mm:ss.
---@param seconds number
---@return string
function format.duration(seconds)
   local whole = math.floor(seconds + 0.5)
   if whole < 3600 then
      return ("%d:%02d"):format(whole // 60, whole % 60)
   end
   return ("%d:%02d:%02d"):format(whole // 3600, whole // 60 % 60, whole % 60)
end

--- Nested lists of the elements as text, with a gap for all but `edge` at each end of a dimension.
---@param tensor dpt.Tensor
---@param edge number
---@param widest { width: integer }
---@return string|table
local function cells(tensor, edge, widest)
   local shape = tensor:shape()
   if #shape == 0 then
      local value = tensor:item()
      local text = math.type(value) == "integer" and tostring(value) or ("%.5g"):format(value)
      text = value ~= value and "nan" or text
      widest.width = math.max(widest.width, #text)
      return text
   end
   local size, list = table.remove(shape, 1), {}
   local position = 1
   while position <= size do
      if size > 2 * edge and position == edge + 1 then
         list[#list + 1] = GAP
         position = size - edge + 1
      end
      local piece <close> = tensor:slice(1, position, position)
      list[#list + 1] = cells(piece:reshape(shape), edge, widest)
      position = position + 1
   end
   return list
end

---@param list string|table
---@param width integer
---@param indent integer
---@return string
local function lay_out(list, width, indent)
   if type(list) == "string" then
      return list == GAP and GAP or (" "):rep(width - #list) .. list
   end
   local per_line = type(list[1]) == "table" and 1
      or math.max((LINE_WIDTH - indent) // (width + 2), 1)
   local parts = {}
   for index, entry in ipairs(list) do
      local starts_line = index > 1 and (index - 1) % per_line == 0
      local separator = starts_line and ",\n" .. (" "):rep(indent + 1) or index > 1 and ", " or ""
      parts[index] = separator .. lay_out(entry, width, indent + 1)
   end
   return "{" .. table.concat(parts) .. "}"
end

--- A heading with type and shape, then the elements; of a large tensor, those at its edges.
---@param tensor dpt.Tensor
---@return string
function format.tensor(tensor)
   if core.describe(tensor) == "a closed tensor" then
      return "tensor (closed)"
   end
   local shape = tensor:shape()
   local heading = ("tensor %s %s%s"):format(
      tensor:dtype(),
      format.shape(shape),
      tensor.requires_grad and " requires_grad" or ""
   )
   if tensor:numel() == 0 then
      return heading
   end
   local edge = tensor:numel() <= MAX_ELEMENTS_IN_FULL and math.huge or math.max(5 - #shape, 1)
   local widest = { width = 0 }
   local list = cells(tensor:detach(), edge, widest)
   return heading .. (#shape == 0 and " " or "\n") .. lay_out(list, widest.width, 0)
end

return format
