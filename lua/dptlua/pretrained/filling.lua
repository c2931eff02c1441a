--- Gives a model the arrays of a published file, and accounts for every one on both sides.
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local module = require "dptlua.nn.module"

local filling = {}

---@class dpt.LoadReport
---@field loaded integer the model's arrays that came from the file
---@field resized string[] those of them that were interpolated
---@field new string[] the model's arrays that keep their first values
---@field skipped string[] the file's arrays that went unused

---@class dpt.Filling
---@field family dpt.PublishedFamily
---@field arrays dpt.PublishedArrays
---@field design dpt.PublishedDesign
---@field size integer[] of the model's images
---@field report dpt.LoadReport

---@param name string
---@param patterns string[]
---@return boolean
local function matches(name, patterns)
   for _, pattern in ipairs(patterns) do
      if name:find(pattern) then
         return true
      end
   end
   return false
end

--- Any other array that is left over changes what the network computes, so it cannot be skipped.
---@param task dpt.Filling
local function note_skipped(task)
   for _, name in ipairs(task.arrays:left()) do
      if matches(name, task.family.head) then
         table.insert(task.report.skipped, name)
      elseif not matches(name, task.family.ignored) then
         local text = '%s has an array "%s", for which the model, a plain %s, has no place'
         errors.raise(text, task.arrays.path, format.printable(name), task.family.name)
      end
   end
end

--- With `is_cautious` it reads every array before it changes any, which takes twice the memory.
---@param model dpt.Module
---@param task dpt.Filling without its report
---@param is_cautious boolean
---@return dpt.LoadReport
function filling.fill(model, task, is_cautious)
   local report, waiting = { loaded = 0, resized = {}, new = {}, skipped = {} }, {}
   task.report = report
   local state, keeps_head = module.base.state(model), false
   for _, entry in ipairs(state) do
      keeps_head = keeps_head
         or entry.name == "head.weight" and entry.tensor:size(1) == task.design.classes
   end
   for _, entry in ipairs(state) do
      if entry.name:find "^head%." and not keeps_head then
         table.insert(report.new, entry.name)
      else
         local values <close> = task.family.read(task, entry.name, entry.tensor:shape())
         if not values then
            local text =
               'the model has an array "%s", which no published %s has; let dpt.load make it'
            errors.raise(text, entry.name, task.family.name)
         elseif is_cautious then
            waiting[entry.tensor] = values:detach()
         else
            entry.tensor:assign(values)
         end
         report.loaded = report.loaded + 1
      end
   end
   note_skipped(task)
   for tensor, values in pairs(waiting) do
      local _ <close> = values
      tensor:assign(values)
   end
   return report
end

--- As "Loaded 198 arrays from hf:NAME; left new: head.bias, head.weight".
---@param report dpt.LoadReport
---@param source string
---@return string
function filling.describe(report, source)
   local parts = { ("Loaded %s from %s"):format(format.plural(report.loaded, "array"), source) }
   for _, kind in ipairs { "resized", "new", "skipped" } do
      local label = kind == "new" and "left new" or kind
      parts[#parts + 1] = report[kind][1] and label .. ": " .. table.concat(report[kind], ", ")
   end
   return format.printable(table.concat(parts, "; "))
end

return filling
