--- What transformers and timm say about a model, in the files beside its weights.
local T = require "dptlua.transforms"
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local json = require "dptlua.json"
local options = require "dptlua.options"
local paths = require "dptlua.paths"

local published = {
   WEIGHTS = "model.safetensors",
   CONFIG = "config.json",
   PREPROCESSOR = "preprocessor_config.json",
}

local FULL_SCALE = 255

--- By Pillow's numbers, and by timm's names.
local METHODS = {
   [0] = "nearest",
   [2] = "antialias",
   [3] = "bicubic",
   nearest = "nearest",
   bilinear = "antialias",
   bicubic = "bicubic",
}

--- By the size in a ViT's name, which holds whatever `model_args` says of its width.
local TIMM_HEADS = { tiny = 3, small = 6, base = 12, large = 16, huge = 16, giant = 16 }

--- How images were prepared for a model.
---@class dpt.Preparation
---@field method? dpt.ResizeMethod
---@field crop? number the share of the short side that is kept; without it, the image is squashed
---@field mean? number|number[] in pixel values
---@field std? number|number[]

---@class dpt.Published: dpt.Preparation
---@field size? integer[] height and width
---@field classes? string[]
---@field heads? integer
---@field epsilon? number

---@param path string
---@return table
function published.read_json(path)
   local value, problem = json.decode(paths.read_text(path))
   if type(value) ~= "table" then
      errors.raise("%s is not a JSON object%s", path, problem and ": " .. problem or "")
   end
   return value
end

---@param value any
---@return string
local function shown(value)
   return format.printable(json.encode(value))
end

---@param what string
---@param values any
---@param factor number
---@return number[]
local function per_channel(what, values, factor)
   local scaled = {}
   values = type(values) == "number" and { values } or options.check(what, values, "list")
   for index, value in ipairs(values) do
      scaled[index] = factor * options.check("each of " .. what, value, "number")
   end
   return #scaled == 1 and scaled[1] or scaled
end

---@param what string
---@param value any
---@return dpt.ResizeMethod
local function method_of(what, value)
   return METHODS[value] or errors.raise("%s is %s, a filter that dptlua lacks", what, shown(value))
end

---@param what string
---@param names any a list, or an object by label
---@return string[]?
local function class_names(what, names)
   local list = {}
   for key, name in pairs(options.check(what, names or {}, "table")) do
      local position = math.type(key) and key or (math.tointeger(key) or -1) + 1
      list[position] = options.check("each of " .. what, name, "string")
   end
   options.check("the labels of " .. what, list, "list")
   return list[1] and list[1] ~= "LABEL_0" and list or nil
end

---@param what string
---@param size any a side, a list that ends in height and width, or an object
---@return integer[]
local function size_of(what, size)
   if type(size) == "table" then
      size = size.shortest_edge or { size.height or size[#size - 1], size.width or size[#size] }
   end
   options.check(what, size, "pair")
   return type(size) == "table" and size or { size, size }
end

---@param config table
---@param key string
---@param ... any the values that we compute alike
local function require_among(config, key, ...)
   for _, value in ipairs { ... } do
      if config[key] == nil or config[key] == value then
         return
      end
   end
   errors.raise("%s is %s, and dptlua reads only %s", key, shown(config[key]), shown((...)))
end

---@param config table
---@return dpt.Published
local function from_timm(config)
   local architecture = tostring(config.architecture)
   local vit_size = architecture:match "^vit_(%a+)_patch%d+_%d+$"
   local is_vit = vit_size ~= nil
   if not (is_vit or architecture:find "^resnet%d+$") then
      local text =
         "its architecture is %s; of timm's, dptlua reads plain ViTs and resnet18, 34 and 50"
      errors.raise(text, shown(config.architecture))
   end
   local arguments = options.check("model_args", config.model_args or {}, "table")
   require_among(config, "global_pool", is_vit and "token" or "avg")
   require_among(arguments, "global_pool", is_vit and "token" or "avg")
   require_among(arguments, "act_layer", is_vit and "gelu" or "relu")
   require_among(arguments, "output_stride", 32)
   local images = options.check("pretrained_cfg", config.pretrained_cfg or {}, "table")
   require_among(images, "crop_mode", "center", "squash")
   local is_squashed = images.crop_mode == "squash"
   if is_squashed then
      require_among(images, "crop_pct", 1)
   end
   return {
      heads = arguments.num_heads and options.check("num_heads", arguments.num_heads, "count")
         or TIMM_HEADS[vit_size],
      size = (arguments.img_size or images.input_size)
         and size_of("input_size", arguments.img_size or images.input_size),
      classes = class_names("label_names", config.label_names),
      method = images.interpolation and method_of("interpolation", images.interpolation),
      crop = not is_squashed and options.check("crop_pct", images.crop_pct or 0.875, "positive"),
      mean = images.mean and per_channel("mean", images.mean, FULL_SCALE),
      std = images.std and per_channel("std", images.std, FULL_SCALE),
   }
end

---@param config table
---@param images table
---@return dpt.Published
local function from_transformers(config, images)
   if config.model_type ~= "vit" then
      local text =
         'its model_type is %s; of transformers\', dptlua reads "vit", and ResNets from timm'
      errors.raise(text, shown(config.model_type))
   end
   require_among(config, "hidden_act", "gelu")
   require_among(config, "pooler_act", "tanh")
   local rescaling = images.rescale_factor or (1 / FULL_SCALE) ---@type number
   local scale = options.check("rescale_factor", rescaling, "positive")
   local factor = images.do_rescale == false and 1 or 1 / scale
   local normalizes = images.do_normalize ~= false
   local resized = images.size and size_of("size", images.size)[1]
   local cropped = images.do_center_crop
      and images.crop_size
      and size_of("crop_size", images.crop_size)[1]
   return {
      heads = options.check("num_attention_heads", config.num_attention_heads or 12, "count"),
      epsilon = options.check("layer_norm_eps", config.layer_norm_eps or 1e-12, "positive"),
      size = size_of("image_size", config.image_size or 224),
      classes = class_names("id2label", config.id2label),
      method = method_of("resample", images.resample or 2),
      crop = resized and cropped and cropped / resized or false,
      mean = normalizes and per_channel("image_mean", images.image_mean or 0.5, factor) or 0,
      std = normalizes and per_channel("image_std", images.image_std or 0.5, factor) or factor,
   }
end

--- Empty for a folder without a configuration.
---@param folder string
---@param source string what to call the model
---@return dpt.Published
function published.read_config(folder, source)
   local path = paths.join(folder, published.CONFIG)
   local config = paths.is_file(path) and published.read_json(path) or {}
   path = paths.join(folder, published.PREPROCESSOR)
   local images = config.model_type and paths.is_file(path) and published.read_json(path) or {}
   return errors.about("the configuration of " .. source, function()
      return config.architecture and from_timm(config)
         or config.model_type and from_transformers(config, images)
         or {}
   end)
end

--- Values for colours often go with a network for grey images; timm then takes their mean too.
---@param values number|number[]
---@param channels integer
---@return number|number[]
local function for_channels(values, channels)
   if channels > 1 or type(values) ~= "table" or #values ~= 3 then
      return values
   end
   return (values[1] + values[2] + values[3]) / 3
end

--- The transforms that prepare images of any size and kind, if the network's inputs are images.
---@param how dpt.Preparation
---@param size integer[]
---@param channels integer
---@return dpt.Transform[]?
function published.transforms(how, size, channels)
   if channels ~= 1 and channels ~= 3 then
      return nil
   end
   local transforms = { T.channels(channels), T.resize(size, { method = how.method }) }
   if how.crop then
      local share = math.min(how.crop, 1)
      local sides = { math.floor(size[1] / share + 1e-9), math.floor(size[2] / share + 1e-9) }
      -- For an oblong, any length of the short side would lose most of some images, or pad them.
      transforms[2] = size[1] == size[2]
            and T.resize(sides[1], { method = how.method, short_side = true })
         or T.resize(sides, { method = how.method })
      transforms[3] = T.center_crop(size)
   end
   local mean, std = for_channels(how.mean, channels), for_channels(how.std, channels)
   table.insert(transforms, T.normalize(mean, std))
   return transforms
end

return published
