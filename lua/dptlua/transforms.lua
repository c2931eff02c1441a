--- Transforms for `dataset:map`. Each is a plain table, which the loader's threads carry out in C.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local options = require "dptlua.options"

local transforms = {}

---@alias dpt.ImageSize integer|integer[] one side, or `{ height, width }`
---@alias dpt.ResizeMethod "nearest"|"bilinear"|"antialias"|"bicubic"
---@alias dpt.Spread number|number[] how far a draw may stray from no change, or `{ low, high }`

---@class dpt.AffineOptions
---@field rotation? dpt.Spread in degrees
---@field shift? dpt.Spread in fractions of the side, drawn for each axis
---@field shear? dpt.Spread in degrees
---@field zoom? dpt.Spread drawn for each axis; above 1 the picture gets smaller
---@field probability? number that an image is warped; 1 by default

---@class dpt.Transform: dpt.AffineOptions
---@field type string the name of the function that makes it
---@field size? dpt.ImageSize
---@field short_side? boolean
---@field method? dpt.ResizeMethod
---@field fraction? number
---@field area? number[]
---@field aspect? number[]
---@field amount? dpt.Spread
---@field count? integer
---@field padding? integer
---@field factor? number
---@field mean? number|number[]
---@field std? number|number[]

--- Checks a transform where it is written. Spare arguments are refused, because `flip(0.3)`
--- would quietly do something else.
---@param transform dpt.Transform
---@param usage string
---@param spare any
---@return dpt.Transform
local function checked(transform, usage, spare)
   if spare ~= nil then
      local name = transform.type
      errors.raise("%s: too many arguments; call it as %s(%s)", name, name, usage)
   end
   core.transform_check(transform)
   return transform
end

--- For an option whose value `checked` examines.
local CHECKED_LATER = { "anything" }

--- Resizes, by default bilinearly. With `short_side` that side gets `size`, and the proportions
--- are kept.
---@param size dpt.ImageSize
---@param settings? { short_side?: boolean, method?: dpt.ResizeMethod }
---@return dpt.Transform
function transforms.resize(size, settings, ...)
   if type(settings) == "number" then
      errors.raise "resize: give two sides as one list, as in resize { height, width }"
   end
   local rules = { short_side = { "boolean" }, method = CHECKED_LATER }
   local resize = options.read("resize", settings --[[@as table?]], rules)
   resize.type, resize.size = "resize", size
   return checked(resize, "size, options", ...)
end

--- Keeps the middle: of a size, or a fraction of each side.
---@param size dpt.ImageSize|{ fraction: number }
---@return dpt.Transform
function transforms.center_crop(size, ...)
   local crop = { size = size } ---@type table
   if type(size) == "table" and size[1] == nil then
      crop = options.read("center_crop", size, { fraction = { "number", required = true } })
   elseif type(size) == "number" and size > 0 and size < 1 then
      errors.raise("center_crop: for a part of each side, write { fraction = %g }", size)
   end
   crop.type = "center_crop"
   return checked(crop, "size", ...)
end

--- Crops at a random place, after adding `padding` black pixels on each side.
---@param size dpt.ImageSize
---@param settings? { padding?: integer }
---@return dpt.Transform
function transforms.random_crop(size, settings, ...)
   settings = options.read("random_crop", settings, { padding = { "whole" } })
   local crop = { type = "random_crop", size = size, padding = settings.padding }
   return checked(crop, "size, options", ...)
end

--- Crops a random share of the area at a random ratio of width to height, and resizes that.
---@param size dpt.ImageSize
---@param settings? { area?: number[], aspect?: number[], method?: dpt.ResizeMethod }
---@return dpt.Transform
function transforms.random_resized_crop(size, settings, ...)
   local rules = { area = CHECKED_LATER, aspect = CHECKED_LATER, method = CHECKED_LATER }
   local crop = options.read("random_resized_crop", settings, rules)
   crop.type, crop.size = "random_resized_crop", size
   return checked(crop, "size, options", ...)
end

--- Rotates, shifts, shears and zooms at random, as one warp about the centre that repeats the edge.
---@param settings dpt.AffineOptions
---@return dpt.Transform
function transforms.affine(settings, ...)
   local affine = options.read("affine", settings, {
      rotation = CHECKED_LATER,
      shift = CHECKED_LATER,
      shear = CHECKED_LATER,
      zoom = CHECKED_LATER,
      probability = CHECKED_LATER,
   })
   affine.type = "affine"
   return checked(affine, "options", ...)
end

--- Mirrors half of the images left to right.
---@return dpt.Transform
function transforms.flip(...)
   return checked({ type = "flip" }, "", ...)
end

--- Adds a random fraction of 255.
---@param amount dpt.Spread around 0
---@return dpt.Transform
function transforms.brightness(amount, ...)
   return checked({ type = "brightness", amount = amount }, "amount", ...)
end

--- Multiplies the distance from the image's mean gray by a random factor.
---@param amount dpt.Spread around 1
---@return dpt.Transform
function transforms.contrast(amount, ...)
   return checked({ type = "contrast", amount = amount }, "amount", ...)
end

--- Multiplies the distance from each pixel's gray by a random factor.
---@param amount dpt.Spread around 1
---@return dpt.Transform
function transforms.saturation(amount, ...)
   return checked({ type = "saturation", amount = amount }, "amount", ...)
end

--- Converts to gray or to RGB.
---@param count 1|3
---@return dpt.Transform
function transforms.channels(count, ...)
   return checked({ type = "channels", count = count }, "count", ...)
end

--- Swaps red and blue. A later `normalize` lists its values in the new order.
---@return dpt.Transform
function transforms.bgr(...)
   return checked({ type = "bgr" }, "", ...)
end

--- Multiplies the values.
---@param factor number
---@return dpt.Transform
function transforms.scale(factor, ...)
   return checked({ type = "scale", factor = factor }, "factor", ...)
end

--- Gives `(x - mean) / std`. Each is one number, or a list with one for each channel.
---@param mean number|number[]
---@param std number|number[]
---@return dpt.Transform
function transforms.normalize(mean, std, ...)
   return checked({ type = "normalize", mean = mean, std = std }, "mean, std", ...)
end

return transforms
