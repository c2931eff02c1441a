--- Drives dptlua through a pseudo-terminal, with util-linux's `script`.
local files = require "support.files"
local process = require "support.process"

local terminal = {}

local TIMEOUT_SECONDS = 60

---@class support.Terminal
---@field private keyboard file*
---@field private screen_path string
---@field private seen integer how much of the output has been matched
local Terminal = {}
Terminal.__index = Terminal

--- Starts dptlua with `home` as its home and working folder.
---@param arguments string[]
---@param home string
---@param ranks? integer start this many with mpirun
---@return support.Terminal
function terminal.open(arguments, home, ranks)
   local launcher = { "env" }
   for name, value in pairs(process.mpi_environment) do
      launcher[#launcher + 1] = name .. "=" .. value
   end
   table.move(
      ranks and { os.getenv "DPTLUA_MPIEXEC", "-np", ranks } or {},
      1,
      3,
      #launcher + 1,
      launcher
   )
   local program = process.quote { process.executable, table.unpack(arguments) }
   local screen_path = files.write(files.temp_folder() .. "/screen", "")
   local command = process.quote {
      "env",
      "--chdir=" .. home,
      "HOME=" .. home,
      "SHELL=/bin/sh",
      "TERM=xterm",
      "timeout",
      "--kill-after=10",
      TIMEOUT_SECONDS,
      "script",
      "--quiet",
      "--return",
      "--command",
      ("stty cols 80 rows 24 && exec %s %s"):format(process.quote(launcher), program),
      "/dev/null",
   }
   local redirected = ("exec %s >%s 2>&1"):format(command, process.quote { screen_path })
   local keyboard = assert(io.popen(redirected, "w"))
   return setmetatable({ keyboard = keyboard, screen_path = screen_path, seen = 0 }, Terminal)
end

--- Waits for a pattern in the output that follows the last match.
---@param pattern string
function Terminal:expect(pattern)
   local deadline = os.time() + TIMEOUT_SECONDS
   repeat
      local _, last = files.read(self.screen_path):find(pattern, self.seen + 1)
      if last then
         self.seen = last
         return
      end
      os.execute "sleep 0.02"
   until os.time() > deadline
   error(("%q never appeared in:\n%s"):format(pattern, files.read(self.screen_path)), 2)
end

---@param keys string
function Terminal:type(keys)
   assert(self.keyboard:write(keys))
   assert(self.keyboard:flush())
end

--- Waits for a prompt, and answers it.
---@param keys string
function Terminal:answer(keys)
   self:expect "> "
   self:type(keys)
end

--- Waits for the program to end.
---@return integer status
function Terminal:wait()
   return (select(3, self.keyboard:close()))
end

function Terminal:__close()
   if io.type(self.keyboard) == "file" then
      self:wait()
   end
end

return terminal
