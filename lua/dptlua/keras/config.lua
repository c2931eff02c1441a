--- The options of one Keras object. Whatever is set and is not taken is refused, so that no option
--- can be dropped by oversight.
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local json = require "dptlua.json"
local options = require "dptlua.options"

local MAX_SHOWN = 80

---@class dpt.keras.Config
---@field class string
---@field title string for messages
---@field private left table<string, any>
local Config = {}
Config.__index = Config

--- A value from the file, for a message.
---@param value any
---@return string
function Config.show(value)
   local text = json.encode(type(value) == "table" and value.class_name or value)
   return format.printable(#text > MAX_SHOWN and text:sub(1, MAX_SHOWN) .. "..." or text)
end

---@param what string
---@param entry any an object with a `class_name` and a `config`
---@return dpt.keras.Config
function Config.of(what, entry)
   local is_object = type(entry) == "table" and type(entry.class_name) == "string"
   if not is_object or type(entry.config) ~= "table" then
      errors.raise("%s must have a class_name and a config, but is %s", what, Config.show(entry))
   end
   -- Before Keras 2.2.4, the config of a Sequential was the bare list of its layers.
   local left = {}
   for key, value in pairs(entry.config[1] and { layers = entry.config } or entry.config) do
      left[tostring(key)] = value
   end
   local title = ("%s %s"):format(what, format.printable(entry.class_name))
   title = left.name and title .. " " .. Config.show(left.name) or title
   return setmetatable({ class = entry.class_name, title = title, left = left }, Config)
end

---@param text string as for `string.format`
---@param ... any
---@return any never
function Config:refuse(text, ...)
   return errors.raise("%s: %s", self.title, text:format(...))
end

---@param key string
---@param value any
---@return any never
function Config:refuse_option(key, value)
   return self:refuse("dptlua does not support %s = %s", format.printable(key), Config.show(value))
end

--- An option as it stands, or nil if it is absent or null.
---@param key string
---@return any
function Config:raw(key)
   local value = self.left[key]
   self.left[key] = nil
   return value or nil
end

--- Without a default, the option is required.
---@param key string
---@param kind string|dpt.OptionKind
---@param default any
---@return any
function Config:take(key, kind, default)
   local value = self.left[key]
   self.left[key] = nil
   if value == nil or value == false and kind ~= "boolean" then
      value = default
   end
   return options.check(("%s: %s"):format(self.title, key), value, kind)
end

--- Takes an option that dptlua has only one value for.
---@param key string
---@param supported any
function Config:expect(key, supported)
   local value = self:raw(key)
   if value and value ~= supported then
      self:refuse_option(key, value)
   end
end

--- Takes options that have no bearing on the model.
---@param ... string
function Config:skip(...)
   for _, key in ipairs { ... } do
      self.left[key] = nil
   end
end

function Config:finish()
   for _, key in ipairs(options.sorted_keys(self.left)) do
      if self.left[key] then
         self:refuse_option(key, self.left[key])
      end
   end
end

return Config
