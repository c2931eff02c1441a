--- Finds the reader for a model: dptlua's own, or one that translates another program's files.
local errors = require "dptlua.errors"
local model_file = require "dptlua.model_file"
local options = require "dptlua.options"

local importers = {}

---@class dpt.Importer
---@field recognises fun(source: string): boolean
---@field load fun(source: string, given: table?): dpt.Module, any
---@field load_weights fun(model: dpt.Module, source: string, given: table?): dpt.Module, any

--- By name, since they build models and so need the layers, which need this file.
---@type string[]
local FOREIGN = { "dptlua.keras", "dptlua.pretrained" }

---@param what string
---@param source any
---@return dpt.Importer?
local function importer_of(what, source)
   options.check(what .. ": the path", source, "string")
   for _, name in ipairs(FOREIGN) do
      local importer = require(name)
      if importer.recognises(source) then
         return importer
      end
   end
end

--- The file is opened first, since a wrong path is the likelier slip.
---@param what string
---@param source string
---@param given table?
local function refuse_options(what, source, given)
   if given ~= nil and next(options.check(what .. ": the options", given, "table")) then
      local _ <close> = model_file.open(source)
      local text =
         "%s: %s was saved by dptlua and loads only as it is; options are for published weights"
      errors.raise(text, what, source)
   end
end

--- Loads a saved model, one of Keras's or a published one, ready to call and in evaluation mode.
---@param source string
---@param given table?
---@return dpt.Module
---@return any report of published weights
function importers.load(source, given)
   local importer = importer_of("load", source)
   if importer then
      return importer.load(source, given)
   end
   refuse_options("load", source, given)
   return model_file.load(source), nil
end

--- Fills the model's arrays from any source that `dpt.load` takes.
---@param model dpt.Module
---@param source string
---@param given table?
---@return dpt.Module model
---@return any report of published weights
function importers.load_weights(model, source, given)
   local importer = importer_of("load_weights", source)
   if importer then
      return importer.load_weights(model, source, given)
   end
   refuse_options("load_weights", source, given)
   return model_file.load_weights(model, source), nil
end

return importers
