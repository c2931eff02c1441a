--- The `data` section of a job.
local T = require "dptlua.transforms"
local config = require "dptlua.config"
local core = require "dptlua.core"
local data = require "dptlua.data"
local errors = require "dptlua.errors"
local loading = require "dptlua.loading"
local open_rules = require("dptlua.data.open").RULES
local options = require "dptlua.options"

local DUMMY_SAMPLES = 1024
local IMAGENET_BGR_MEAN = { 103.939, 116.779, 123.68 }

---@type table<string, dpt.OptionRule>
local RULES = {
   name = { "string" },
   path = { "path" },
   train_dir = { "path" },
   valid_dir = { "path" },
   n_train = { "count" },
   n_valid = { "count" },
   input_shape = { "shape" },
   target_shape = { "shape" },
   transforms = { "list" },
}
for _, key in ipairs {
   "val_split",
   "class_names",
   "label_offset",
   "features_name",
   "labels_name",
   "preload_data",
   "cache_data",
   "skip_bad",
} do
   RULES[key] = { open_rules[key][1] }
end

--- For each name, the transforms of training and of validation, given a resize if a size is known.
---@type table<string, fun(resize: dpt.Transform?): dpt.Transform[], dpt.Transform[]>
local PRESETS = {}

function PRESETS.files(resize)
   local both = { T.scale(1 / 255), resize }
   return both, both
end

PRESETS.dummy, PRESETS.fashion_mnist = PRESETS.files, PRESETS.files

function PRESETS.cifar10(resize)
   local plain = PRESETS.files(resize)
   local train = table.move(plain, 1, #plain, 1, {})
   return table.move({ T.affine { shift = 0.1 }, T.flip() }, 1, 2, #train + 1, train), plain
end

function PRESETS.imagenet(resize)
   resize = resize or T.resize(224)
   local centre = T.normalize(IMAGENET_BGR_MEAN, 1)
   return { resize, T.affine { shift = 0.33, zoom = 0.5 }, T.flip(), T.bgr(), centre }, {
      T.center_crop { fraction = 0.875 },
      resize,
      T.bgr(),
      centre,
   }
end

--- Standard normal inputs and targets; but labels for a model of several classes, unless there
--- is a target_shape.
---@param job dpt.Config
---@param section table
---@param count integer
---@param first_seed integer
---@return dpt.Dataset
local function make_dummy(job, section, count, first_seed)
   local shape = options.check(
      job.path .. ": data.input_shape",
      section.input_shape or job.model.input_shape,
      "shape"
   )
   local classes = not section.target_shape and math.tointeger(job.model.n_classes) or 1
   local on_host = { device = "cpu" }
   return data.from_function(count, function(index)
      core.seed(first_seed + index)
      return core.randn(shape, on_host),
         classes > 1 and index % classes or core.randn(section.target_shape or { 1 }, on_host)
   end, { num_classes = classes > 1 and classes or nil })
end

---@param dataset dpt.Dataset
---@param transforms dpt.Transform[]
---@param channels integer?
---@param is_optional boolean the transforms are only for images
---@return dpt.Dataset
local function prepare(dataset, transforms, channels, is_optional)
   local input = core.source_layout(dataset._source)[1]
   if input.dtype ~= "u8" then
      return is_optional and dataset or dataset:map(transforms)
   end
   return dataset
      :map({ channels ~= input.shape[3] and channels and T.channels(channels) or nil })
      :map(transforms)
end

--- The flags win over the section, and data that they name replaces both of its splits.
---@param job dpt.Config
---@param name string
---@param section table
---@param args dpt.Args
---@return dpt.Dataset train
---@return dpt.Dataset? valid
local function open(job, name, section, args)
   local flags = config.without(section, "name")
   for _, key in ipairs { "class_names", "cache_data" } do
      flags[key] = type(flags[key]) == "string" and config.expand(job, "data." .. key, flags[key])
         or flags[key]
   end
   if not (args.data or args.synthetic) then
      flags.data = config.expand(job, "data.path", section.path)
         or config.expand(job, "data.train_dir", section.train_dir)
      flags.val_data = config.expand(job, "data.valid_dir", section.valid_dir)
      if not flags.data and name ~= "fashion_mnist" then
         errors.raise(
            "%s: dptlua does not download %s; give its files as --data or data.path",
            job.path,
            name == "files" and "data" or name
         )
      end
   end
   for key, value in pairs(args) do
      flags[key] = value or flags[key]
   end
   flags.val_split = not args.val_data and flags.val_split or nil
   flags.val_data = not args.val_split and flags.val_data or nil
   flags.size = (job.model.input_shape or {})[1] or flags.size
   return data.open(flags)
end

--- Collective.
---@param job dpt.Config
---@param name string?
---@param args dpt.Args
---@return dpt.Dataset train
---@return dpt.Dataset? valid
local function make_datasets(job, name, args)
   if not name then
      local train, valid = config.call_script(job, "data")
      options.check(job.data.name .. ": the result", train, loading.DATASET)
      return args.no_augment and train:without_augmentation() or train, valid
   end
   local section = job.data
   if name == "dummy" and not (args.data or args.synthetic) then
      local rules = { name = RULES.name, n_train = RULES.n_train, n_valid = RULES.n_valid }
      rules.input_shape, rules.target_shape = RULES.input_shape, RULES.target_shape
      options.read(job.path .. ": data", section, rules)
      return make_dummy(job, section, section.n_train or DUMMY_SAMPLES, 0),
         make_dummy(job, section, section.n_valid or DUMMY_SAMPLES, 1 << 32)
   end
   local shape = job.model.input_shape or section.input_shape or {}
   local size = #shape == 3 and { shape[1], shape[2] } or args.size
   local for_train, for_valid = PRESETS[name](size and T.resize(size))
   local train, valid = open(job, name, section, args)
   local channels, is_optional = #shape == 3 and shape[3] or nil, not section.transforms
   train = prepare(
      train:subset(section.n_train or #train),
      section.transforms or for_train,
      channels,
      is_optional
   )
   valid = valid
      and prepare(
         valid:subset(section.n_valid or #valid),
         section.transforms or for_valid,
         channels,
         is_optional
      )
   return train, valid and valid:without_augmentation()
end

--- Checks the section, and returns what opens the data.
---@param job dpt.Config
---@return fun(args: dpt.Args): dpt.Dataset, dpt.Dataset?
return function(job)
   local name = config.choose(job, "data", PRESETS)
   local section = name and options.read(job.path .. ": data", job.data, RULES) or {}
   for index, transform in ipairs(section.transforms or {}) do
      errors.about(("%s: data.transforms[%d]"):format(job.path, index), function()
         core.transform_check(transform)
      end)
   end
   return function(args)
      return make_datasets(job, name, args)
   end
end
