--- Recognises Keras's files by content, and pairs an architecture with its weights.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local paths = require "dptlua.paths"
local stored = require "dptlua.keras.stored"

local files = {}

--- The members of an archive.
files.CONFIG, files.WEIGHTS = "config.json", "model.weights.h5"

local HEAD_BYTES = 1 << 16

--- A "model" is an HDF5 file with both parts, and an "archive" a `.keras` file.
---@alias dpt.keras.FileKind "json"|"weights"|"model"|"archive"

---@param path string
---@return string
local function head_of(path)
   local file <close> = paths.is_file(path) and io.open(path, "rb") or nil
   return file and file:read(HEAD_BYTES) or ""
end

---@param path string
---@return dpt.keras.FileKind?
local function kind_of_hdf5(path)
   local file <close> = core.hdf5_open(path)
   return file:has_attribute "model_config" and "model"
      or stored.has_weights(file) and "weights"
      or nil
end

--- Nil for any other file, and for one too damaged to tell. A checkpoint, which must not be opened
--- before it is verified, does not begin with HDF5's signature.
---@param path string
---@return dpt.keras.FileKind?
function files.kind(path)
   local head = head_of(path)
   if head:find "^\x89HDF" then
      local is_read, kind = pcall(kind_of_hdf5, path)
      return is_read and kind or nil
   elseif head:find "^PK\3\4" then
      local is_read, size = pcall(core.zip_member_size, path, files.CONFIG)
      return (is_read and size or path:find "%.keras$") and "archive" or nil
   end
   local is_object = head:gsub("^\u{FEFF}", ""):find "^%s*{"
   return is_object and head:find('"class_name"', 1, true) and "json" or nil
end

--- The paths of a folder's Keras files, by what they hold.
---@param folder string
---@return { architectures: string[], weights: string[] }
local function survey(folder)
   local found = { architectures = {}, weights = {} }
   for _, name in ipairs(paths.list(folder)) do
      local path, extension = paths.join(folder, name), name:match "^[^.].*%.(%w+)$"
      local may_be = extension == "json"
         or extension == "h5"
         or extension == "hdf5"
         or extension == "keras"
      local kind = may_be and files.kind(path)
      if kind then
         table.insert(kind == "json" and found.architectures or found.weights, path)
      end
   end
   return found
end

--- Whether the path leads to something of Keras's.
---@param path string
---@return boolean
function files.holds_model(path)
   if paths.is_folder(path) then
      -- A model from the Hugging Face Hub may bring a copy of its weights for Keras.
      local is_published = paths.is_file(paths.join(path, "model.safetensors"))
      return not is_published and survey(path).weights[1] ~= nil
         or paths.is_file(paths.join(path, "saved_model.pb"))
   end
   return files.kind(path) ~= nil
end

--- The importer also takes any JSON file, so that it can say what is wrong with it.
---@param path string
---@return boolean
function files.recognises(path)
   return files.holds_model(path) or paths.is_file(path) and path:lower():find "%.json$" ~= nil
end

local ENDINGS = { ".weights.h5", "_weights.h5", ".h5", ".hdf5" }

--- The only architecture and the only weights in a path's folder, if that is what it has.
---@param path string
---@return string? architecture
---@return string? weights
local function lone_pair(path)
   local found = survey((paths.split(path)))
   if #found.architectures == 1 and #found.weights == 1 then
      return found.architectures[1], found.weights[1]
   end
end

---@param architecture string
---@return string? weights
---@return boolean? is_guess they do not share its name
local function weights_beside(architecture)
   for _, ending in ipairs(ENDINGS) do
      local path = architecture:gsub("%.[^./]*$", "") .. ending
      -- A damaged file must not quietly mean an untrained model; one of dptlua's is just another.
      if files.kind(path) or paths.is_file(path) and not pcall(kind_of_hdf5, path) then
         return path, false
      end
   end
   return select(2, lone_pair(architecture)), true
end

---@param weights string
---@return string?
local function architecture_beside(weights)
   for _, ending in ipairs(ENDINGS) do
      local path = weights:sub(-#ending) == ending and weights:sub(1, -#ending - 1) .. ".json"
      if path and paths.is_file(path) then
         return path
      end
   end
   return (lone_pair(weights))
end

---@param folder string
---@return string
local function only_weights_in(folder)
   local found = survey(folder).weights
   if #found == 0 then
      errors.raise('%s is a TensorFlow SavedModel; save it with model.save("NAME.keras")', folder)
   elseif #found > 1 then
      errors.raise("%s holds several Keras files; name one, such as %s", folder, found[1])
   end
   return found[1]
end

--- The files that hold each part of a model; either may be missing.
---@class dpt.keras.Source
---@field architecture string?
---@field weights string?
---@field is_guess boolean? the weights were taken only for lying beside the architecture

---@param path string one that `recognises` accepts
---@return dpt.keras.Source
function files.find(path)
   path = paths.is_folder(path) and only_weights_in(path) or path
   local kind = files.kind(path) or "json"
   if kind == "json" then
      local weights, is_guess = weights_beside(path)
      return { architecture = path, weights = weights, is_guess = weights and is_guess }
   end
   return { architecture = kind ~= "weights" and path or architecture_beside(path), weights = path }
end

return files
