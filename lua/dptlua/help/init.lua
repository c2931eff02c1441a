--- What the REPL's `help(x)` says.
local catalog = require "dptlua.help.catalog"
local core = require "dptlua.core"
local layout = require "dptlua.help.layout"
local module = require "dptlua.nn.module"

--- The same on every rank, so that their outputs merge.
local WIDTH = 80

local USAGE = "help(x) describes a function, a class, an object, a table such as dpt.nn, or a name "
   .. 'such as "Conv2d" or "tensor:sum". Start from help(dpt).'

---@param lines string[]
---@param text string
---@param depth integer
---@param hang integer? how much deeper its later lines start
local function add(lines, text, depth, hang)
   local first, later = (" "):rep(depth), (" "):rep(depth + (hang or 0))
   lines[#lines + 1] = text ~= "" and layout.wrap(text:gsub("`", ""), WIDTH, first, later) or nil
end

---@param lines string[]
---@param name string
local function add_fields(lines, name)
   for _, field in ipairs(catalog.classes[name].fields) do
      add(lines, layout.field(field), 4, 4)
   end
   for _, parent in ipairs(layout.types_in(catalog.classes[name].parents)) do
      add_fields(lines, parent)
   end
end

---@param lines string[]
---@param name string
local function add_type(lines, name)
   if catalog.classes[name] then
      add(lines, layout.type(name) .. ":", 2)
      add_fields(lines, name)
   else
      add(lines, layout.type(name) .. " is " .. layout.alias(catalog.aliases[name]), 2, 4)
   end
end

---@param lines string[]
---@param entry dpt.help.Entry
local function add_entry(lines, entry)
   add(lines, layout.signature(entry), 0, 6)
   add(lines, entry.text, 2)
   for _, note in ipairs(layout.notes(entry)) do
      add(lines, note, 2, 4)
   end
   local shown = {}
   for _, name in ipairs(layout.types_of(entry.params)) do
      if not shown[name] then
         shown[name] = true
         add_type(lines, name)
      end
   end
end

--- Each member, with the first sentence of its entry.
---@param lines string[]
---@param section dpt.help.Section
local function add_section(lines, section)
   local members, widest = {}, 0
   for _, list in ipairs { section.entries, catalog.sections } do
      for _, member in ipairs(list) do
         local owner, key = member.name:match "^(.*)[.:](.-)$"
         if owner == section.name then
            local text = member.text:gsub("^Collective%. ", ""):gsub("`", "")
            members[#members + 1] = { key = key, text = text:match "^(.-%.) " or text }
            widest = math.max(widest, #key)
         end
      end
   end
   add(
      lines,
      section.class and ("%s has these methods:"):format(layout.type(section.class))
         or section.name .. ":",
      0
   )
   for _, member in ipairs(members) do
      local margin = "  " .. member.key .. (" "):rep(widest - #member.key + 2)
      lines[#lines + 1] = layout.wrap(member.text, WIDTH, margin, (" "):rep(#margin))
   end
end

--- Adds the sections and the entries that pass a test.
---@param lines string[]
---@param is_wanted fun(item: dpt.help.Section|dpt.help.Entry): any
---@param only_first boolean?
local function add_matches(lines, is_wanted, only_first)
   local before = #lines
   for _, section in ipairs(catalog.sections) do
      if is_wanted(section) then
         add_section(lines, section)
      end
      for _, entry in ipairs(section.entries) do
         if is_wanted(entry) and not (only_first and #lines > before) then
            add_entry(lines, entry)
         end
      end
   end
end

--- A name may leave out any of its leading parts.
---@param lines string[]
---@param name string
local function add_named(lines, name)
   local ending, names = "." .. name:gsub(":", "."), {}
   add_matches(lines, function(item)
      names[#names + 1] = item.name:match "[%w_]+$"
      local class = item --[[@as dpt.help.Section]].class
      return ("." .. item.name:gsub(":", ".")):sub(-#ending) == ending or class == "dpt" .. ending
   end)
   if #lines == 0 and layout.types_in("dpt" .. ending)[1] == "dpt" .. ending then
      add_type(lines, "dpt" .. ending)
   elseif #lines == 0 then
      local guess = core.hint(name:match "[%w_]*$", names):match "^did you mean.*"
      add(lines, ("Nothing in dptlua is named %q; %s"):format(name, guess or "see help(dpt)."), 0)
   end
end

---@param lines string[]
---@param value any
local function add_value(lines, value)
   local function add_equal(wanted)
      add_matches(lines, function(item)
         return rawequal(item.value, wanted)
      end, true)
   end
   add_equal(value)
   if #lines > 0 then
      return
   end
   local class = debug.getmetatable(value) or {}
   local own = type(value) == "function" and catalog.entry_from_source(value)
   if own then
      add_entry(lines, own)
   elseif core.is_tensor(value) then
      add_named(lines, "Tensor")
   elseif module.is_layer(value) then
      add_equal(class)
      add_equal(module.base)
   else
      add_equal(rawget(class, "__index"))
   end
   if #lines == 0 then
      add(lines, ("There is no help for %s."):format(core.describe(value)), 0)
   end
end

---@param ... any nothing, a name, or a value
---@return string
return function(...)
   local lines, subject = {}, ...
   if select("#", ...) == 0 or rawequal(subject, rawget(_G, "help") or false) then
      add(lines, USAGE, 0)
   elseif type(subject) == "string" then
      add_named(lines, subject)
   else
      add_value(lines, subject)
   end
   return table.concat(lines, "\n")
end
