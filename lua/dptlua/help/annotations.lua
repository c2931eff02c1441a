--- Reads LuaLS annotations, and the comments around them, from source files.
local annotations = {}

--- A parameter, a result or a field.
---@class dpt.help.Item
---@field name string?
---@field type string
---@field note string what follows the type
---@field text string? the comment above a field

--- The comment above a line of code, or a class.
---@class dpt.help.Block
---@field text string
---@field params dpt.help.Item[]
---@field returns dpt.help.Item[]
---@field fields dpt.help.Item[]
---@field type string?
---@field class string?
---@field parents string?
---@field code string?

---@class dpt.help.File
---@field text string the comment that it opens with
---@field blocks table<integer, dpt.help.Block> by the line that each stands above
---@field classes dpt.help.Block[]
---@field aliases table<string, dpt.help.Item>

local DEPTH = { ["("] = 1, ["{"] = 1, ["["] = 1, ["<"] = 1 }
DEPTH[")"], DEPTH["}"], DEPTH["]"], DEPTH[">"] = -1, -1, -1, -1

--- A type ends at the first space that is outside brackets, and after no colon or comma.
---@param text string
---@param name string?
---@return dpt.help.Item
local function read_item(text, name)
   local depth = 0
   for position, character in text:gmatch "()(.)" do
      depth = depth + (DEPTH[character] or 0)
      if character == " " and depth == 0 and not text:find("^[:,]", position - 1) then
         return { name = name, type = text:sub(1, position - 1), note = text:sub(position + 1) }
      end
   end
   return { name = name, type = text, note = "" }
end

--- `name? type` and `name type?` both give a name that ends in the question mark.
---@param text string
---@return dpt.help.Item
local function read_named(text)
   local name, rest = text:match "^(%S+) *(.*)$"
   local item = read_item(rest, name)
   if item.type:find "%?$" and not item.type:find "^fun" then
      item.name, item.type = name:gsub("%?$", "") .. "?", item.type:sub(1, -2)
   end
   return item
end

---@param lines string[] without their dashes
---@param file dpt.help.File
---@return dpt.help.Block
local function read_block(lines, file)
   local block, prose = { params = {}, returns = {}, fields = {} }, {}
   local function take_prose()
      local text = table.concat(prose, " ")
      prose = {}
      return text
   end
   for _, line in ipairs(lines) do
      local tag, rest = line:match "^@(%a+) *(.*)$"
      if not tag then
         prose[#prose + 1] = line:match "^ (.+)"
      elseif tag == "class" then
         block.class, block.parents = rest:match "^([%w_.]+):?(.*)$"
         block.text = take_prose()
         table.insert(file.classes, block)
      elseif tag == "field" then
         local field = read_named(rest)
         field.text = take_prose()
         local is_hidden = rest:find "^private " or rest:find "^package " or rest:find "^_"
         block.fields[#block.fields + 1] = not is_hidden and field or nil
      elseif tag == "alias" then
         local name, type = rest:match "^(%S+) *(.*)$"
         file.aliases[name] = read_item(type, name)
      elseif tag == "param" then
         table.insert(block.params, read_named(rest))
      elseif tag == "return" then
         table.insert(block.returns, read_item(rest))
      elseif tag == "type" then
         block.type = read_item(rest).type
      end
   end
   block.text = block.text or take_prose()
   return block
end

---@type table<string, dpt.help.File>
local files = {}

--- A file that cannot be read has no annotations.
---@param path string
---@return dpt.help.File
function annotations.read(path)
   if files[path] then
      return files[path]
   end
   local file, lines, number = { text = "", blocks = {}, classes = {}, aliases = {} }, {}, 0
   local handle <close> = io.open(path)
   for line in ((handle and handle:read "a" or "") .. "\n\n"):gmatch "(.-)\r?\n" do
      number = number + 1
      local comment = line:match "^%s*%-%-%-(.*)$"
      if comment then
         lines[#lines + 1] = comment
      elseif #lines > 0 then
         local block = read_block(lines, file)
         file.text = number == #lines + 1 and block.text or file.text
         file.blocks[number], block.code, lines = block, line, {}
      end
   end
   files[path] = file
   return file
end

--- The parameters and results of a type such as `fun(x: number, y?: string): boolean`.
---@param type string
---@return dpt.help.Item[] params
---@return dpt.help.Item[] returns
function annotations.signature(type)
   local inside, results = type:match "^fun(%b()):? ?(.*)$"
   local params = {}
   -- Commas inside brackets do not part parameters.
   local masked = (inside or "()"):sub(2, -2):gsub("%b{}", function(part)
      return (part:gsub(",", "\0"))
   end)
   for name, rest in masked:gmatch "([%w_.?]+): ([^,]+)" do
      params[#params + 1] = read_named(name .. " " .. rest:gsub("%z", ","))
   end
   return params, { results and results ~= "" and read_item(results) or nil }
end

return annotations
