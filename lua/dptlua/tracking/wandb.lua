--- Sends a run to Weights & Biases through wandb_bridge.py. Messages go to a file that the bridge
--- follows, a line of JSON each: unlike a pipe, a file never makes its writer wait for its reader.
local Background = require "dptlua.tracking.background"
local core = require "dptlua.core"
local environment = require "dptlua.environment"
local files = require "dptlua.tracking.files"
local json = require "dptlua.json"
local lfs = require "dptlua.filesystem"
local names = require "dptlua.tracking.names"
local scope = require "dptlua.scope"

local BRIDGE = debug.getinfo(1, "S").source:match "^@(.*)wandb%.lua$" .. "wandb_bridge.py"
local DEFAULT_TIMEOUT_SECONDS = 60

--- Of the steps, one is sent in this time: W&B limits how often a run may log.
local STEP_SECONDS = 1

---@class dpt.Wandb
---@field private python string
---@field private timeout number
---@field private spool_path string
---@field private spool file*
---@field private log_path string
---@field private bridge dpt.Background
---@field private step_sent_at number
---@field private is_finished boolean?
local Wandb = {}
Wandb.__index = Wandb

---@return number
local function timeout_seconds()
   local text = environment.variable "DPTLUA_WANDB_TIMEOUT"
   local seconds = tonumber(text or DEFAULT_TIMEOUT_SECONDS)
   if not seconds or seconds <= 0 then
      error(('DPTLUA_WANDB_TIMEOUT must be a number of seconds above 0, not "%s"'):format(text), 0)
   end
   return seconds
end

--- The id that the folder keeps if the run is resumed, or else a new one. That comes from the
--- system, because runs with one seed need different ids.
---@param path string
---@param is_resumed boolean
---@return string
local function run_id(path, is_resumed)
   local id = is_resumed and (files.read(path) or ""):match "^(%w+)\n$"
   if not id then
      local random <close> = assert(io.open("/dev/urandom", "rb"))
      id = ("%016x"):format((string.unpack("i8", random:read(8))))
      files.replace(path, id .. "\n")
   end
   return id
end

---@param run dpt.TrackedRun
---@return dpt.Wandb
function Wandb.open(run)
   local folder = run.folder .. "/wandb"
   local spool_path = folder .. "/dptlua-spool.jsonl"
   local self = setmetatable({
      python = environment.variable "DPTLUA_PYTHON" or "python3",
      timeout = timeout_seconds(),
      spool_path = spool_path,
      log_path = folder .. "/dptlua.log",
      step_sent_at = -math.huge,
   }, Wandb)
   lfs.mkdir(folder)
   local opening = {
      kind = "open",
      folder = run.folder,
      id = run_id(folder .. "/dptlua-id", run.resumed_step ~= nil),
      project = run.wandb.project,
      name = run.name,
      offline = run.wandb.offline or false,
      config = run.config,
   }
   os.remove(self.log_path) -- an earlier bridge may still be writing to it
   self.spool = files.create(spool_path)
   local _ <close> = scope.on_exit(function()
      os.remove(spool_path) -- it lasts while either side has it open
   end)
   self:send(opening)
   local words = { self.python, BRIDGE, Background.own_pid(), tostring(self.timeout) }
   self.bridge = Background.start(words, spool_path, self.log_path)
   return self
end

---@private
---@param message table
function Wandb:send(message)
   files.check(self.spool_path, self.spool:write(names.utf8(json.encode(message)), "\n"))
   files.check(self.spool_path, self.spool:flush())
end

--- Raises the reason why the bridge has ended, unless it did all that it was asked.
---@private
function Wandb:check_verdict()
   local log = "\n" .. (files.read(self.log_path) or "")
   local verdict = log:match ".*\ndptlua: ([^\n]*)"
   if verdict == "done" then
      return
   end
   local last_line = log:match ".*\n([^\n]+)"
   local reason = verdict
      or last_line and last_line:find "^setsid: " and ("cannot run %s; %s"):format(
         self.python,
         "install Python 3 and wandb, or name an interpreter in DPTLUA_PYTHON"
      )
      or ("%s ended early%s"):format(self.python, last_line and ": " .. last_line or "")
   error(("%s (see %s)"):format(reason, self.log_path), 0)
end

---@private
function Wandb:check_bridge()
   if not self.bridge:is_running() then
      self:check_verdict()
   end
end

---@param step number
---@param values table<string, number>
function Wandb:scalars(step, values)
   self:check_bridge()
   self:send { kind = "log", step = step, values = values }
end

---@param record dpt.Record
function Wandb:step(record)
   local now = core.clock()
   if now - self.step_sent_at >= STEP_SECONDS then
      self.step_sent_at = now
      self:scalars(record.step, names.of_step(record))
   end
end

---@param record dpt.Record
function Wandb:epoch(record)
   self:scalars(record.step, names.of_epoch(record))
end

---@param results dpt.RunResults
function Wandb:finish(results)
   self:send { kind = "finish", summary = results.summary, exit_code = 0 }
   self.is_finished = true
   if not self.bridge:wait(self.timeout) then
      self.bridge:kill()
      local text = "the client had not finished within %g s, and was stopped; `wandb sync` uploads"
         .. " what it saved, and DPTLUA_WANDB_TIMEOUT gives it longer (see %s)"
      error(text:format(self.timeout, self.log_path), 0)
   end
   self:check_verdict()
end

--- A job that has failed must end at once, so this leaves the bridge to finish by itself.
function Wandb:close()
   local _ <close> = self.spool
   if not self.is_finished then
      self:check_bridge()
      self:send { kind = "finish", exit_code = 1 }
   end
end

return Wandb
