--- The parts of an entry as text, alike for `help` and for the reference page.
local catalog = require "dptlua.help.catalog"

local layout = {}

---@param type string
---@return string
function layout.type(type)
   return (type:gsub("dpt%.", ""))
end

--- As `dpt.full(shape: integer[], value: number): Tensor`.
---@param entry dpt.help.Entry
---@return string
function layout.signature(entry)
   local params, results = {}, {}
   for index, param in ipairs(entry.params) do
      params[index] = ("%s: %s"):format(param.name, layout.type(param.type))
   end
   for index, result in ipairs(entry.returns) do
      local is_ambiguous = #entry.returns > 1 and result.type:find "^fun%("
      results[index] = (is_ambiguous and "(%s)" or "%s"):format(layout.type(result.type))
   end
   local tail = #results > 0 and ": " .. table.concat(results, ", ") or ""
   return ("%s(%s)%s"):format(entry.name, table.concat(params, ", "), tail)
end

--- What is said of single parameters and results.
---@param entry dpt.help.Entry
---@return string[]
function layout.notes(entry)
   local notes = {}
   for _, param in ipairs(entry.params) do
      local name = param.name:gsub("%?$", "")
      notes[#notes + 1] = param.note ~= "" and ("`%s`: %s"):format(name, param.note) or nil
   end
   for index, result in ipairs(entry.returns) do
      local name, rest = result.note:match "^([%w_]+) (.+)$"
      notes[#notes + 1] = name and ("Result %d, `%s`: %s"):format(index, name, rest)
   end
   return notes
end

--- As "`lr?: number` the rate".
---@param field dpt.help.Item
---@return string
function layout.field(field)
   local note = (field.text .. " " .. field.note):match "^ *(.-) *$"
   return ("`%s: %s`%s"):format(
      field.name,
      layout.type(field.type),
      note ~= "" and " " .. note or ""
   )
end

local is_object = { ["dpt.Strategy"] = true }
for _, section in ipairs(catalog.sections) do
   is_object[section.class or ""] = true
end

--- The tables and aliases that a text of types names. Objects are left out, since most of their
--- fields belong to the library.
---@param types string
---@return string[]
function layout.types_in(types)
   local names = {}
   for name in types:gmatch "dpt%.[%w_]+" do
      local is_known = catalog.classes[name] or catalog.aliases[name]
      names[#names + 1] = is_known and not is_object[name] and name or nil
   end
   return names
end

--- The types that some parameters, results or fields name.
---@param items dpt.help.Item[]
---@return string[]
function layout.types_of(items)
   local types = {}
   for index, item in ipairs(items) do
      types[index] = item.type
   end
   return layout.types_in(table.concat(types, " "))
end

---@param alias dpt.help.Item
---@return string
function layout.alias(alias)
   return ("`%s`%s"):format(layout.type(alias.type), alias.note ~= "" and ": " .. alias.note or "")
end

--- Breaks a text at spaces.
---@param text string
---@param width integer
---@param first string what the first line starts with
---@param indent string and the others
---@return string
function layout.wrap(text, width, first, indent)
   local lines = {}
   for word in text:gmatch "%S+" do
      if #lines > 0 and #lines[#lines] + 1 + #word <= width then
         lines[#lines] = lines[#lines] .. " " .. word
      else
         lines[#lines + 1] = (#lines == 0 and first or indent) .. word
      end
   end
   return table.concat(lines, "\n")
end

return layout
