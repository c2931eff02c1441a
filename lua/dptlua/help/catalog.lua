--- The public API. The library itself says which names there are, and its annotations what they do.
local annotations = require "dptlua.help.annotations"
local core = require "dptlua.core"
local dpt = require "dptlua"
local lfs = require "dptlua.filesystem"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"

---@class dpt.help.Entry
---@field name string as in `dpt.nn.Dense` or `tensor:sum`
---@field value any
---@field text string
---@field params dpt.help.Item[]
---@field returns dpt.help.Item[]

--- A table of functions, or the methods of a kind of object.
---@class dpt.help.Section
---@field name string
---@field value table
---@field text string
---@field class string? of the objects
---@field entries dpt.help.Entry[]

local catalog = {
   sections = {}, ---@type dpt.help.Section[]
   classes = {}, ---@type table<string, dpt.help.Block>
   aliases = {}, ---@type table<string, dpt.help.Item>
}

--- The folder that holds `dptlua` and `meta`.
local root = debug.getinfo(1, "S").source:match "^@(.*)/dptlua/help/catalog%.lua$"

--- What the stubs and the fields of classes say, by class and name.
---@type table<string, table<string, dpt.help.Block>>
local members = {}

---@param file dpt.help.File
local function add_declarations(file)
   for name, alias in pairs(file.aliases) do
      catalog.aliases[name] = alias
   end
   for _, class in ipairs(file.classes) do
      local name, variable = class.class or "", class.code:match "^local ([%w_]+)"
      local known = catalog.classes[name]
      catalog.classes[name] = known and #known.fields >= #class.fields and known or class
      members[name] = members[name] or {}
      for _, field in ipairs(class.fields) do
         members[name][field.name] = { text = field.text, type = field.type }
      end
      for _, block in pairs(variable and file.blocks or {}) do
         local method = block.code:match("^function " .. variable .. "[.:]([%w_]+)")
         members[name][method or ""] = method and block
      end
   end
end

---@param folder string
local function add_folder(folder)
   for name in lfs.dir(folder) do
      local path = folder .. "/" .. name
      if name:find "%.lua$" then
         add_declarations(annotations.read(path))
      elseif not name:find "^%." and lfs.attributes(path, "mode") == "directory" then
         add_folder(path)
      end
   end
end

---@param class string?
---@param name string
---@return dpt.help.Block?
local function member_of(class, name)
   local found = (members[class] or {})[name]
   for parent in (catalog.classes[class] or { parents = "" }).parents:gmatch "[%w_.]+" do
      found = found or member_of(parent, name)
   end
   return found
end

---@param closure function
---@param wanted string
---@return any
local function upvalue(closure, wanted)
   for index = 1, debug.getinfo(closure, "u").nups do
      local name, value = debug.getupvalue(closure, index)
      if name == wanted then
         return value
      end
   end
end

--- The comment above a function's definition, behind any guard that `options` gave it.
---@param value any
---@return dpt.help.Block?
local function definition_of(value)
   if type(value) ~= "function" then
      return nil
   end
   local info = debug.getinfo(value, "S")
   if info.source == debug.getinfo(options.guard_methods, "S").source then
      return definition_of(upvalue(value, "method"))
   end
   local path = info.source:match "^@(.*)"
   return path and annotations.read(path).blocks[info.linedefined]
end

---@param value table
---@return dpt.help.File? file of the module that returns it
local function file_of(value)
   for name, loaded in pairs(package.loaded) do
      if rawequal(loaded, value) and name:find "^dptlua" then
         local stem = root .. "/" .. name:gsub("%.", "/")
         return annotations.read(stem .. (lfs.attributes(stem .. ".lua") and ".lua" or "/init.lua"))
      end
   end
end

--- The comment above `table.name = ...`, for what a factory has made.
---@param file dpt.help.File?
---@param name string
---@return dpt.help.Block?
local function assignment_in(file, name)
   for _, block in pairs(file and file.blocks or {}) do
      if block.code:find("^[%w_]+%." .. name .. " =") then
         return block
      end
   end
end

---@param value any
---@return dpt.help.Block?
local function stub_of(value)
   for class, functions in pairs { ["dptlua.core"] = core, ["dpt.Ops"] = core.ops } do
      for name, candidate in pairs(functions) do
         if rawequal(candidate, value) then
            return member_of(class, name)
         end
      end
   end
end

---@param name string
---@param value any
---@param block dpt.help.Block?
---@return dpt.help.Entry
local function make_entry(name, value, block)
   block = block or { text = "", params = {}, returns = {}, fields = {} }
   local params, returns = block.params, block.returns
   if block.type then
      params, returns = annotations.signature((catalog.aliases[block.type] or block).type)
   end
   if name:find ":" and not (block.code or ""):find "^function [%w_]+:" then
      params = { table.unpack(params, 2) } -- the first is the object
   end
   if #params > 0 and params[#params].note == "private to the library" then
      params = { table.unpack(params, 1, #params - 1) }
   end
   return { name = name, value = value, text = block.text, params = params, returns = returns }
end

--- For a function that is no part of the API, such as a user's.
---@param value function
---@return dpt.help.Entry?
function catalog.entry_from_source(value)
   local block = definition_of(value)
   return block and make_entry(block.code:match "function ([%w_.:]+)" or "function", value, block)
end

--- Adds the functions and classes in a table, and then the tables in it.
---@param name string
---@param value table
---@param class string? that declares its members
---@param is_object boolean?
local function add_section(name, value, class, is_object)
   local file = file_of(value)
   local text = file and file.text or catalog.classes[class].text
   local section = { name = name, value = value, text = text, entries = {} }
   section.class = is_object and class or nil
   table.insert(catalog.sections, section)
   for _, key in ipairs(options.sorted_keys(value)) do
      local member = value[key]
      local is_callable = type(member) == "function" or (getmetatable(member) or {}).__call
      if is_callable and not key:find "^_" then
         local block = assignment_in(file, key)
            or member_of(class, key)
            or definition_of(member)
            or stub_of(member)
         table.insert(
            section.entries,
            make_entry(name .. (is_object and ":" or ".") .. key, member, block)
         )
      elseif type(member) == "table" and not is_object then
         add_section(
            name .. "." .. key,
            member,
            member == core.ops and "dpt.Ops" or name .. "." .. key
         )
      end
   end
end

--- A worker's other methods are the library's.
local worker_methods = {}
for _, name in ipairs { "change", "exchange", "fetch", "send" } do
   worker_methods[name] = require("dptlua.strategy.worker")[name]
end

add_folder(root .. "/dptlua")
add_folder(root .. "/meta")
add_section("dpt", dpt)
for _, object in ipairs {
   { "tensor", "dpt.Tensor", upvalue(core.tensor_metatable.__index, "") },
   { "model", "dpt.Module", module.base },
   { "optimizer", "dpt.Optimizer", upvalue(require "dptlua.optim.optimizer", "Optimizer") },
   { "dataset", "dpt.Dataset", upvalue(require("dptlua.data.dataset").new, "Dataset") },
   { "loader", "dpt.Loader", debug.getregistry()["dptlua.loader"].__index },
   { "run", "dpt.Run", upvalue(dpt.run, "Run") },
   { "cli", "dpt.Cli", upvalue(dpt.cli, "Cli") },
   { "team", "dpt.Team", upvalue(dpt.dist.split, "Team") },
   { "worker", "dpt.Worker", worker_methods },
} do
   add_section(object[1], object[3], object[2], true)
end

return catalog
