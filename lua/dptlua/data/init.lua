--- Where datasets come from: files, or the script itself.
local Dataset = require "dptlua.data.dataset"
local classes = require "dptlua.data.classes"
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local options = require "dptlua.options"

local data = { open = require("dptlua.data.open").open }

---@alias dpt.SampleValue dpt.Tensor|number|(dpt.Tensor|number)[]

---@class dpt.ClassOptions
---@field class_names? string[]
---@field num_classes? integer

---@param what string
---@param given dpt.ClassOptions?
---@return dpt.ClassHints
local function read_hints(what, given)
   local settings = options.read(what, given, {
      class_names = { { "a list of names", options.are_names } },
      num_classes = { "count" },
   })
   classes.check_count(what, settings.num_classes)
   return { names = settings.class_names, count = settings.num_classes }
end

--- A whole Lua number stands for a label, and any other for a float.
---@param values dpt.SampleValue?
---@return dpt.Tensor[]
local function as_tensors(values)
   local tensors = {}
   for index, value in ipairs(type(values) == "table" and values or { values }) do
      local place = { dtype = math.type(value) == "integer" and "i32" or "f32", device = "cpu" }
      tensors[index] = type(value) == "number" and core.tensor(value, place) or value
   end
   return tensors
end

--- A copy of the samples that lie along the first dimension of tensors.
---@param inputs dpt.Tensor|dpt.Tensor[]
---@param targets dpt.Tensor|dpt.Tensor[]|nil
---@param given dpt.ClassOptions?
---@return dpt.Dataset
function data.from_tensors(inputs, targets, given)
   local hints = read_hints("data.from_tensors", given)
   local source = core.source_of_tensors(as_tensors(inputs), as_tensors(targets))
   return Dataset.new(classes.settle(source, hints))
end

--- Samples that a function makes when a batch needs them.
---@param count integer
---@param get fun(index: integer): dpt.SampleValue, dpt.SampleValue?
---@param given dpt.ClassOptions?
---@return dpt.Dataset
function data.from_function(count, get, given)
   local hints = read_hints("data.from_function", given)
   count = options.check("data.from_function: the count", count, "count")
   options.check("data.from_function: the second argument", get, "function")
   local function get_tensors(index)
      local inputs, targets = get(index)
      return as_tensors(inputs), as_tensors(targets)
   end
   hints.is_costly = true
   local source = core.source_of_function(count, get_tensors, core.isolated(get_tensors, 1))
   return Dataset.new(classes.settle(source, hints))
end

--- Image files without labels, for `dpt.predict`.
---@param files string[]
---@return dpt.Dataset
function data.from_files(files)
   if #options.check("data.from_files: the paths", files, "list") == 0 then
      errors.raise "data.from_files: the list is empty"
   end
   return Dataset.new(core.open_files(files), {})
end

return data
