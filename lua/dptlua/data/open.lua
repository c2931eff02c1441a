--- `dpt.data.open`: from a path or flags to datasets.
local Dataset = require "dptlua.data.dataset"
local classes = require "dptlua.data.classes"
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local lfs = require "dptlua.filesystem"
local local_copy = require "dptlua.data.local_copy"
local on_first_rank = require "dptlua.first_rank"
local options = require "dptlua.options"
local recognise = require "dptlua.data.recognise"
local scope = require "dptlua.scope"
local survey = require "dptlua.data.survey"

local FASHION_MNIST = "/usr/share/datasets/fashion-mnist"
local SYNTHETIC_SIZE, SYNTHETIC_CLASSES = 256, 1000

---@class dpt.DataFlags
---@field data? string the path; Fashion-MNIST by default
---@field val_data? string replaces any validation split of that
---@field val_split? number or holds out this part of it
---@field synthetic? boolean random images in its place
---@field size? integer the side of those
---@field no_augment? boolean random transforms act as their deterministic forms
---@field num_classes? integer
---@field class_names? string|string[] a file of them, or a list
---@field label_offset? integer|"imagenet" which is 1 for shards with ImageNet's keys, and else 0
---@field features_name? string
---@field labels_name? string
---@field preload_data? integer
---@field cache_data? string
---@field cache_for? dpt.Strategy each rank copies only the array files that it will read under it
---@field skip_bad? boolean|fun(problem: string) which hears of each, in place of a warning
---@field collective? boolean false if only some ranks open the data

---@type dpt.OptionKind
local NAMES = {
   "a path, or a list of names",
   function(value)
      return type(value) == "string" or options.are_names(value)
   end,
}

---@type dpt.OptionKind
local OFFSET = {
   'a whole number, or "imagenet"',
   function(value)
      return value == "imagenet" or type(value) == "number" and math.tointeger(value)
   end,
}

---@type table<string, dpt.OptionRule>
local RULES = {
   data = { "path" },
   val_data = { "path" },
   val_split = { "fraction", 0 },
   synthetic = { "boolean" },
   size = { "integer", SYNTHETIC_SIZE },
   no_augment = { "boolean" },
   num_classes = { "count" },
   class_names = { NAMES },
   label_offset = { OFFSET, 0 },
   features_name = { "string" },
   labels_name = { "string" },
   preload_data = { "whole", 0 },
   cache_data = { "path" },
   cache_for = {
      {
         "a strategy",
         function(value)
            return type(value) == "table" and value.reads
         end,
      },
   },
   skip_bad = {
      {
         "true, false or a function",
         function(value)
            return type(value) == "boolean" or type(value) == "function"
         end,
      },
   },
   collective = { "boolean", true },
}

--- The first argument may be a script's flags, so only the second is held to the known names.
---@param args any
---@param given any
---@return dpt.DataFlags
local function read_flags(args, given)
   if type(args) ~= "string" and (type(args) ~= "table" or rawlen(args) > 0) then
      errors.raise 'data.open: expected a path or a table of flags, such as { data = "photos" }'
   end
   local merged = { args = type(args) == "string" and { data = args } or args }
   for key, value in pairs(options.check("data.open: the options", given or {}, "table")) do
      merged[key] = value
   end
   local flags = options.read_with_flags("data.open", merged, {}, RULES)
   if flags.synthetic and flags.data then
      errors.raise "data.open: give data or synthetic, not both"
   elseif flags.val_data and flags.val_split > 0 then
      errors.raise "data.open: give val_data or val_split, not both"
   end
   classes.check_count("data.open", flags.num_classes)
   return flags
end

---@param flags dpt.DataFlags
---@return dpt.DataPlan
local function make_plan(flags)
   local path = flags.data
   if not path and not lfs.attributes(FASHION_MNIST) then
      local text =
         "Fashion-MNIST is not at %s; install the package dataset-fashion-mnist, or give --data"
      errors.raise(text, FASHION_MNIST)
   end
   local plan = recognise(path or FASHION_MNIST, flags)
   if flags.val_data then
      local other = recognise(flags.val_data, flags)
      plan.valid = other.valid or other.train
      local labels = plan.train.names and plan.train.names[2] == "" and plan.train.paths[2]
      if
         labels
         and labels == plan.valid.paths[2]
         and plan.train.paths[1] ~= plan.valid.paths[1]
      then
         errors.raise(
            "%s cannot label both splits; name the files as x_val.npy and y_val.npy are",
            labels
         )
      end
   elseif flags.val_split > 0 then
      plan.valid = nil
   end
   local names = flags.class_names
   plan.class_names = type(names) == "string" and classes.read_names(names)
      or names --[[@as string[]?]]
      or plan.class_names
   return plan
end

---@param plan dpt.SplitPlan
---@param files string[]
---@param flags dpt.DataFlags
---@return userdata
local function open_arrays(plan, files, flags)
   local has_labels = flags.num_classes ~= nil or flags.class_names ~= nil
   return core.open_arrays(files, plan.names, plan.inputs, has_labels, flags.preload_data)
end

--- The plan's paths, with copies in place of those that this rank will read under a strategy.
---@param plan dpt.SplitPlan
---@param flags dpt.DataFlags
---@param is_validation boolean
---@return string[]
local function copy_own_files(plan, flags, is_validation)
   local source, files = open_arrays(plan, plan.paths, flags), plan.paths
   local count, first = flags.cache_for:reads(core.source_count(source), is_validation)
   if count == 0 then
      return files
   end
   local first_file = core.source_name(source, first):match "^(.*), sample"
   local last_file = core.source_name(source, first + count - 1):match "^(.*), sample"
   local from, to
   for index = 1, #files, #plan.names do
      from = from or files[index] == first_file and index
      to = files[index] == last_file and index + #plan.names - 1 or to
   end
   local copies = local_copy(table.move(files, from, to, 1, {}), flags.cache_data, false)
   return table.move(copies, 1, #copies, from, table.move(files, 1, #files, 1, {}))
end

---@param plan dpt.SplitPlan
---@param flags dpt.DataFlags
---@param has_classes boolean they are known already
---@param is_validation boolean
---@return userdata
---@return string? key of the labels in records
local function open_source(plan, flags, has_classes, is_validation)
   local call, files = flags.collective and "data.open" or nil, plan.paths
   if flags.cache_data and flags.cache_for and plan.kind == "arrays" then
      files = copy_own_files(plan, flags, is_validation)
   elseif flags.cache_data and (plan.kind == "arrays" or plan.kind == "records") then
      files = local_copy(files, flags.cache_data, flags.collective)
   end
   core.progress_begin(core.rank() == 0 and "Scanning " .. plan.paths[1] or nil)
   if plan.kind == "folders" then
      return core.open_folders(call, files[1], has_classes)
   elseif plan.kind == "list" then
      return core.open_list(call, files[1], flags.features_name, flags.labels_name)
   elseif plan.kind == "records" then
      return core.open_records(call, files, flags.features_name, flags.labels_name)
   elseif plan.kind == "arrays" then
      return open_arrays(plan, files, flags)
   elseif plan.kind == "cifar" then
      return core.open_cifar(files, plan.label_bytes)
   end
   return core.open_idx(files[1], plan.prefix)
end

---@param plan dpt.SplitPlan
---@param flags dpt.DataFlags
---@param hints dpt.ClassHints
---@return dpt.Dataset
local function open_split(plan, flags, hints)
   local source, labels_key = open_source(plan, flags, hints.names ~= nil, hints.origin ~= nil)
   source = flags.skip_bad and survey.without_bad(source, flags.collective, flags.skip_bad)
      or source
   local is_from_one = flags.label_offset == "imagenet" and labels_key == "image/class/label"
   hints.offset = is_from_one and 1 or math.tointeger(flags.label_offset) or 0
   hints.is_shared = flags.collective
   hints.is_costly = plan.kind == "records"
   local dataset = Dataset.new(classes.settle(source, hints))
   dataset._is_in_shards = plan.kind == "arrays" or plan.kind == "records" or nil
   return dataset
end

---@param dataset dpt.Dataset
---@return string
local function describe_targets(dataset)
   local parts = {}
   for index, field in ipairs((select(2, core.source_layout(dataset._source)))) do
      parts[index] = field.dtype == "i32" and "labels"
         or "targets of shape " .. format.shape(field.shape)
   end
   return parts[1] and table.concat(parts, " and ") or "no labels"
end

---@param train dpt.Dataset
---@param valid dpt.Dataset?
---@param flags dpt.DataFlags
local function check_targets(train, valid, flags)
   local found = describe_targets(train)
   if valid and describe_targets(valid) ~= found then
      errors.raise(
         "the training data has %s, but %s has %s",
         found,
         core.source_name(valid._source, 1),
         describe_targets(valid)
      )
   elseif found == "no labels" and not flags.features_name and core.rank() == 0 then
      errors.warn(
         "found no labels for %s; --labels-name says where they are",
         core.source_name(train._source, 1)
      )
   end
end

---@param flags dpt.DataFlags
---@return dpt.Dataset train
---@return dpt.Dataset? valid
local function open_files(flags)
   local _ <close> = scope.switch(core.set_excuse, "opening data")
   local plan = flags.collective
         and on_first_rank("data.open", function()
            return make_plan(flags)
         end)
      or make_plan(flags)
   local train =
      open_split(plan.train, flags, { names = plan.class_names, count = flags.num_classes })
   local known = { names = train.classes[1] and train.classes, origin = "the training data" }
   local valid = plan.valid and open_split(plan.valid, flags, known)
   check_targets(train, valid, flags)
   if flags.val_split > 0 then
      train, valid = train:split(flags.val_split)
   end
   return train:map(plan.transforms or {}), valid and valid:map(plan.transforms or {})
end

---@param flags dpt.DataFlags
---@return dpt.Dataset
local function open_synthetic(flags)
   local count = flags.num_classes or SYNTHETIC_CLASSES
   return Dataset.new(core.open_synthetic(flags.size, count), classes.filled({}, count))
end

--- Collective. Opens the data at a path, or that which the flags name.
---@param args string|dpt.DataFlags
---@param given dpt.DataFlags? which win over those
---@return dpt.Dataset train
---@return dpt.Dataset? valid
local function open(args, given)
   local flags = read_flags(args, given)
   local train, valid = (flags.synthetic and open_synthetic or open_files)(flags)
   if flags.no_augment then
      return train:without_augmentation(), valid and valid:without_augmentation()
   end
   return train, valid
end

return { open = open, RULES = RULES }
