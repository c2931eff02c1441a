--- A stand-in for the Hugging Face Hub on this host. It prints its port, and logs each request:
---    dptlua hub_server.lua MODEL_FOLDER LOG
--- Every name serves that folder, and the owner in the name says how to misbehave.
local socket = require "socket"

local folder, log_path = ...
local COMMIT, IDLE_SECONDS = ("c0ffee1234"):rep(4), 300

local server = assert(socket.bind("127.0.0.1", 0))
local port = select(2, server:getsockname())
server:settimeout(IDLE_SECONDS)
io.stdout:write(port, "\n"):flush()

local function respond(client, status, headers, body)
   local lines = { ("HTTP/1.1 %d Status"):format(status), "Connection: close" }
   for name, value in pairs(headers) do
      lines[#lines + 1] = name .. ": " .. value
   end
   client:send(table.concat(lines, "\r\n") .. "\r\n\r\n" .. (body or ""))
end

local times_asked, held = {}, {}

--- Each may change the answer, and gets how often the file has been asked for.
local FAULTS = {}

function FAULTS.missing(answer)
   answer.status, answer.headers["X-Error-Message"] = 404, "Repository not found"
end

function FAULTS.private(answer, request)
   answer.status = request.authorization ~= "Bearer secret" and 401 or answer.status
end

function FAULTS.busy(answer, _, count)
   answer.status = count == 1 and 503 or answer.status
end

function FAULTS.down(answer)
   answer.status = 500
end

function FAULTS.cut(answer, request)
   answer.sent = request.is_weights and 100 or nil
end

function FAULTS.flaky(answer, request, count)
   answer.sent = request.is_weights and count == 1 and 5000 or nil
end

function FAULTS.rangeless(answer, request, count)
   FAULTS.flaky(answer, request, count)
   request.range = nil
end

function FAULTS.unmeasured(answer, request)
   FAULTS.cut(answer, request)
   answer.hides_length = true
end

function FAULTS.portal(answer)
   answer.body = "<html>Please log in to this network</html>"
end

function FAULTS.stalled(answer, request)
   FAULTS.cut(answer, request)
   answer.stalls = request.is_weights
end

function FAULTS.moved(answer, request)
   answer.status = 302
   answer.headers.Location = ("http://localhost:%s%s"):format(
      port,
      request.path:gsub("moved", "cdn")
   )
end

function FAULTS.devious(answer)
   answer.headers["X-Repo-Commit"] = "../../../escaped"
end

local function serve(client, request)
   local owner, name = request.path:match "^/([^/]+)/[^/]+/resolve/[^/]+/([%w_.]+)$"
   local file <close> = name and io.open(folder .. "/" .. name, "rb")
   local answer = { status = file and 200 or 404, body = file and file:read "a" or "" }
   answer.headers = { ["X-Repo-Commit"] = COMMIT }
   request.is_weights = request.method == "GET" and name == "model.safetensors"
   local key = request.method .. request.path
   times_asked[key] = (times_asked[key] or 0) + 1
   if FAULTS[owner] then
      FAULTS[owner](answer, request, times_asked[key])
   end
   local first = answer.status == 200 and tonumber((request.range or ""):match "%d+")
   if first then
      local size = #answer.body
      answer.headers["Content-Range"] = ("bytes %d-%d/%d"):format(first, size - 1, size)
      answer.status, answer.body = 206, answer.body:sub(first + 1)
   end
   answer.headers["Content-Length"] = not answer.hides_length and #answer.body or nil
   local body = request.method == "GET" and answer.body:sub(1, answer.sent) or ""
   respond(client, answer.status, answer.headers, body)
   held[client] = answer.stalls or nil
end

for client in server.accept, server do
   local request = {}
   request.method, request.path = (client:receive() or ""):match "^(%u+) (%S+)"
   if request.path == "/quit" then
      break
   end
   for line in
      function()
         return (client:receive() or ""):match ".+"
      end
   do
      request[line:match("^[^:]*"):lower()] = line:match ": *(.*)"
   end
   local log <close> = assert(io.open(log_path, "a"))
   log:write(
      request.method,
      " ",
      request.path,
      " ",
      request.range or "",
      request.authorization or ""
   )
   log:write("\n"):flush()
   serve(client, request)
   if not held[client] then
      client:close()
   end
end
