--- Finds a source's classes, and gives its labels their numbers.
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local errors = require "dptlua.errors"
local paths = require "dptlua.paths"
local survey = require "dptlua.data.survey"

local classes = {}

local MAX_CLASSES = 1000000

---@param what string
---@param count integer?
function classes.check_count(what, count)
   if count and count > MAX_CLASSES then
      errors.raise("%s: there can be at most %d classes", what, MAX_CLASSES)
   end
end

--- What is known of the classes before the data is looked at.
---@class dpt.ClassHints
---@field names string[]?
---@field count integer?
---@field offset integer? what the first class's label is in the data
---@field origin string? where the names are from, for messages
---@field is_shared boolean? the ranks divide any pass over the labels
---@field is_costly boolean? so make no pass unless the number of classes needs it

--- The names, and then numbers up to `count`.
---@param names string[]
---@param count integer?
---@return string[]
function classes.filled(names, count)
   if count and count < #names then
      errors.raise("num_classes is %d, but the data has %d classes", count, #names)
   end
   local all = {}
   for position = 1, count or #names do
      all[position] = names[position] or tostring(position - 1)
   end
   return all
end

--- A name on each line.
---@param path string
---@return string[]
function classes.read_names(path)
   local names = {}
   for line in paths.read_text(path):gmatch "[^\r\n]+" do
      names[#names + 1] = line:match "^%s*(.*%S)"
   end
   return #names > 0 and names or errors.raise("%s names no classes", path)
end

---@param source userdata
---@param own string[]
---@param hints dpt.ClassHints
---@return userdata
local function match_names(source, own, hints)
   local numbers, labels = {}, {}
   for position = #hints.names, 1, -1 do
      numbers[hints.names[position]] = position - 1
   end
   for position, name in ipairs(own) do
      labels[position] = numbers[name]
         or errors.raise(
            "the data with %s has the class '%s', which %s lacks",
            core.source_name(source, 1),
            name,
            hints.origin or "class_names"
         )
   end
   return core.source_renumber(source, #own, 0, labels)
end

--- The samples with the lowest and the highest label, and the latter. All ranks get the same, and
--- so fail together.
---@param source userdata
---@param hints dpt.ClassHints
---@return integer[] extremes
---@return integer highest
local function find_extremes(source, hints)
   local last = core.source_count(source)
   local lowest, highest, extremes, first_bad =
      math.maxinteger, math.mininteger, { last, last }, last
   local task = { source = source, depth = "labels", is_shared = hints.is_shared }
   task.subject = hints.is_costly and "Counting the classes, which --num-classes spares"
      or "Reading labels"
   survey.each(task, function(index, label)
      first_bad = label and first_bad or math.min(first_bad, index)
      if label and label < lowest then
         lowest, extremes[1] = label, index
      end
      if label and label > highest then
         highest, extremes[2] = label, index
      end
   end)
   local function agreed(value, how)
      return hints.is_shared and math.tointeger(dist.allreduce(value + 0.0, how)) or value
   end
   survey.require_label(source, agreed(first_bad, "min"))
   local top = agreed(highest, "max")
   extremes = {
      agreed(lowest == agreed(lowest, "min") and extremes[1] or last, "min"),
      agreed(highest == top and extremes[2] or last, "min"),
   }
   if top - (hints.offset or 0) >= MAX_CLASSES then
      local text =
         "%s has label %d, but there can be at most %d classes; store other targets as floats"
      errors.raise(text, core.source_name(source, extremes[2]), top, MAX_CLASSES)
   end
   return extremes, top
end

--- Folders named 0 to 11 sort as 0, 1, 10, 11, 2. A label then means the class of that name.
---@param names string[]
---@return integer? first of the numbers, if the names are a run of them out of order
---@return integer[]? labels from that one on
local function find_numbering(names)
   local positions, first, is_in_order = {}, math.maxinteger, true
   for position, name in ipairs(names) do
      local number = math.tointeger(name:match "^%d+$")
      if not number then
         return nil
      end
      is_in_order = is_in_order and (position == 1 or positions[number - 1] == position - 2)
      positions[number], first = position - 1, math.min(first, number)
   end
   local labels = {}
   for position = 1, #names do
      labels[position] = positions[first + position - 1] or -1
      is_in_order = is_in_order or labels[position] < 0
   end
   return not is_in_order and first or nil, labels
end

---@param source userdata
---@param hints dpt.ClassHints
---@return userdata source
---@return string[] names
local function settle_numbers(source, hints)
   local count, offset, extremes =
      hints.count or hints.names and #hints.names, hints.offset or 0, {}
   if not (count and hints.is_costly) then
      local highest
      extremes, highest = find_extremes(source, hints)
      count = count or math.max(highest - offset + 1, 1)
   end
   local names = classes.filled(hints.names or {}, count)
   local first, labels = find_numbering(names)
   source = core.source_renumber(source, count, first or offset, first and labels)
   for _, index in ipairs(extremes) do
      survey.require_label(source, index)
   end
   return source, names
end

--- Rows of targets stand for classes if the first is one-hot.
---@param source userdata
---@param width integer
---@param hints dpt.ClassHints
---@return string[]
local function name_columns(source, width, hints)
   local count = hints.count or hints.names and #hints.names
   if width < 2 or not count and (core.source_survey(source, "labels", 1, 1)[1] or -1) < 0 then
      return {}
   elseif count and count ~= width then
      errors.raise(
         "%s has %d targets, but there are %d classes",
         core.source_name(source, 1),
         width,
         count
      )
   end
   return classes.filled(hints.names or {}, width)
end

--- Collective if `hints.is_shared`.
---@param source userdata
---@param hints dpt.ClassHints
---@return userdata source whose labels count from 0
---@return string[] names
function classes.settle(source, hints)
   local _, targets = core.source_layout(source)
   local own, target = core.source_classes(source), #targets == 1 and targets[1]
   if own and hints.names then
      return match_names(source, own, hints), classes.filled(hints.names, hints.count)
   elseif own then
      return source, classes.filled(own, hints.count)
   elseif target and target.dtype == "i32" then
      return settle_numbers(source, hints)
   elseif target and #target.shape == 1 then
      return source, name_columns(source, target.shape[1], hints)
   elseif target and #target.shape == 0 and (hints.count or hints.names) then
      errors.raise(
         '%s has a float for its target, which is no label; convert with :to "i32"',
         core.source_name(source, 1)
      )
   end
   return source, {}
end

return classes
