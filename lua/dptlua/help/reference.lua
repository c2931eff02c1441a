--- The text of docs/reference.md.
local catalog = require "dptlua.help.catalog"
local layout = require "dptlua.help.layout"
local options = require "dptlua.options"

local WIDTH = 100

local OPENING = [[
# Reference

Every public function and method. [Lua API](api.md) has the conventions and leads to the pages that
explain them; in the REPL, `help(x)` shows these entries. A `?` marks what may be left out, and the
tables of options are under [Types](#types).

`make reference` writes this page from the annotations under `lua/`.
]]

---@param page string[]
---@param text string
---@param depth integer
local function add_item(page, text, depth)
   local indent = ("  "):rep(depth)
   page[#page + 1] = layout.wrap(text, WIDTH, indent .. "- ", indent .. "  ")
end

--- Adds types to a set, with all that they name in turn.
---@param used table<string, true>
---@param names string[]
local function use(used, names)
   for _, name in ipairs(names) do
      if not used[name] then
         used[name] = true
         local class = catalog.classes[name]
         use(used, layout.types_of(class and class.fields or { catalog.aliases[name] }))
         use(used, layout.types_in(class and class.parents or ""))
      end
   end
end

---@param page string[]
---@param name string
local function add_type(page, name)
   local class, title = catalog.classes[name], ("**`%s`**"):format(layout.type(name))
   if not class then
      return add_item(page, title .. " is " .. layout.alias(catalog.aliases[name]), 0)
   end
   local parents = layout.type(class.parents):gsub("[%w_]+", "`%0`")
   parents = parents ~= "" and " has the fields of" .. parents .. "." or ""
   add_item(page, title .. parents .. " " .. class.text, 0)
   for _, field in ipairs(class.fields) do
      add_item(page, layout.field(field), 1)
   end
end

---@return string
return function()
   local page, used = { OPENING }, {}
   for _, section in ipairs(catalog.sections) do
      local title = section.class and layout.type(section.class) or ("`%s`"):format(section.name)
      page[#page + 1] = ("## %s\n"):format(title)
      for _, entry in ipairs(section.entries) do
         page[#page + 1] = ("- `%s`\\"):format(layout.signature(entry))
         page[#page + 1] = layout.wrap(entry.text, WIDTH, "  ", "  ")
         for _, note in ipairs(layout.notes(entry)) do
            add_item(page, note, 1)
         end
         use(used, layout.types_of(entry.params))
         use(used, layout.types_of(entry.returns))
      end
      page[#page + 1] = ""
   end
   page[#page + 1] = "## Types\n"
   for _, name in ipairs(options.sorted_keys(used)) do
      add_type(page, name)
   end
   return table.concat(page, "\n") .. "\n"
end
