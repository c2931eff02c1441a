--- TensorBoard's events, each as a whole TFRecord. The field numbers are those of its event.proto,
--- summary.proto and hparams/plugin_data.proto.
local core = require "dptlua.core"
local names = require "dptlua.tracking.names"
local options = require "dptlua.options"
local protobuf = require "dptlua.tracking.protobuf"

local events = {}

local bytes, double, integer = protobuf.bytes, protobuf.double, protobuf.integer

local EVENT = { wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7 }
local SESSION_LOG = { status = 1 }
local SUMMARY = { value = 1 }
local VALUE = { tag = 1, simple_value = 2, metadata = 9 }
local METADATA = { plugin_data = 1 }
local PLUGIN_DATA = { plugin_name = 1, content = 2 }
local HPARAMS = { session_start_info = 3 }
local START_INFO = { hparams = 1, start_time_secs = 5 }
local MAP_ENTRY = { key = 1, value = 2 }
local ANY_VALUE = { number = 2, string = 3, boolean = 4 }
local STATUS_START = 1

---@param time number since 1970
---@param step integer
---@param payload string
---@return string
local function record(time, step, payload)
   local event = double(EVENT.wall_time, time) .. integer(EVENT.step, step) .. payload
   local length = string.pack("<I8", #event)
   return length
      .. string.pack("<I4", core.crc32c_masked(length))
      .. event
      .. string.pack("<I4", core.crc32c_masked(event))
end

--- A file begins with this.
---@param time number
---@return string
function events.version(time)
   return record(time, 0, bytes(EVENT.file_version, "brain.Event:2"))
end

--- Makes readers forget what earlier files hold from `step` on.
---@param time number
---@param step integer
---@return string
function events.start(time, step)
   return record(time, step, bytes(EVENT.session_log, integer(SESSION_LOG.status, STATUS_START)))
end

---@param time number
---@param step integer
---@param values table<string, number>
---@return string
function events.scalars(time, step, values)
   local fields = {}
   for tag, value in pairs(values) do
      fields[#fields + 1] = bytes(
         SUMMARY.value,
         bytes(VALUE.tag, names.utf8(tag)) .. protobuf.float(VALUE.simple_value, value)
      )
   end
   return record(time, step, bytes(EVENT.summary, table.concat(fields)))
end

---@param value string|number|boolean
---@return string
local function any_value(value)
   if type(value) == "boolean" then
      return integer(ANY_VALUE.boolean, value and 1 or 0)
   elseif type(value) == "number" and options.is_finite(value) then
      return double(ANY_VALUE.number, value)
   end
   -- Also NaN and the infinities, which the HParams tab could not get as JSON.
   return bytes(ANY_VALUE.string, names.utf8(tostring(value)))
end

--- No `experiment` goes with them. TensorBoard would apply one run's to all; without it, the
--- columns are the settings and scalars of every run that it shows.
---@param time number
---@param settings dpt.FlatSettings
---@return string
function events.hyperparameters(time, settings)
   local fields = { double(START_INFO.start_time_secs, time) }
   for _, name in ipairs(options.sorted_keys(settings)) do
      local entry = bytes(MAP_ENTRY.key, names.utf8(name))
         .. bytes(MAP_ENTRY.value, any_value(settings[name]))
      fields[#fields + 1] = bytes(START_INFO.hparams, entry)
   end
   local plugin_data = bytes(PLUGIN_DATA.plugin_name, "hparams")
      .. bytes(PLUGIN_DATA.content, bytes(HPARAMS.session_start_info, table.concat(fields)))
   local value = bytes(VALUE.tag, "_hparams_/session_start_info")
      .. bytes(VALUE.metadata, bytes(METADATA.plugin_data, plugin_data))
   return record(time, 0, bytes(EVENT.summary, bytes(SUMMARY.value, value)))
end

return events
