--- Jobs across test hosts, which are network namespaces of this machine, with MPI over TCP.
local checks = require "support.checks"
local dpt = require "dptlua"
local files = require "support.files"
local process = require "support.process"
local resumable = require "support.resumable"
local runs = require "support.runs"

local NETWORK = files.root .. "/tests/hosts/network"
local FLAGS = "--optimizer SGD --checkpoint-steps 2 --device cpu "

--- Long enough that a loaded machine does not end the job before its link is cut.
local TIMEOUT = os.getenv "DPTLUA_SANITIZED" == "1" and 8 or 4

local function weights_in(out)
   return checks.flatten(dpt.load(out .. "/model.h5"):parameters())
end

it("16 ranks on this host's few cores give the result of one", function()
   local flags = "--optimizer SGD --epochs 1 --batch 20 --device cpu"
   local alone, many = resumable.run(nil, flags), resumable.run(nil, flags, { ranks = 16 })
   checks.near(weights_in(alone), weights_in(many), 1e-4)
end)

if process.run({ NETWORK, "up", 1, "true" }).status ~= 0 then
   pending "several hosts: making network namespaces needs root and iproute2"
   return
end

--- mpirun runs on the first host, as it does in a batch job.
local function on_hosts(count, out, flags, ...)
   local hosts = {}
   for number = 1, count do
      hosts[number] = "host" .. number
   end
   local words = { os.getenv "DPTLUA_MPIEXEC", "-H", table.concat(hosts, ",") }
   for _, list in ipairs { resumable.command(out, FLAGS .. flags), { ... } } do
      table.move(list, 1, #list, #words + 1, words)
   end
   return process.run { NETWORK, "up", count, NETWORK, "host1", process.quote(words) }
end

local one_host = resumable.run(nil, FLAGS, { ranks = 4 })

it("four hosts train to the same weights as one", function()
   local out = files.temp_folder()
   local result = process.succeeded(on_hosts(4, out, ""))
   assert.matches("the slowest is rank %d on host%d", result.stdout)
   checks.near(weights_in(one_host), weights_in(out), 0)
end)

local MISHAPS = {
   { "a cut link", NETWORK .. " cut host3", "rank 2 on host3 is NOT ANSWERING" },
   { "a killed rank", "kill -KILL $PPID", "rank 2 .*on node host3 exited on signal 9" },
}
for _, mishap in ipairs(MISHAPS) do
   it(mishap[1] .. " ends the job with a report, and three hosts go on from there", function()
      local out, flags = files.temp_folder(), "--signal-rank 2 --signal-at 5 --timeout " .. TIMEOUT
      local result = on_hosts(4, out, flags, "--command", mishap[2])
      assert.are_not.equal(0, result.status)
      assert.matches(mishap[3], result.stdout .. result.stderr)
      assert.matches("Resuming from .* at step 4,", process.succeeded(on_hosts(3, out, "")).stdout)
      assert.same(runs.of_steps(one_host, "lr"), runs.of_steps(out, "lr"))
      checks.near(runs.of_steps(one_host, "label"), runs.of_steps(out, "label"), 1e-6)
      checks.near(weights_in(one_host), weights_in(out), 1e-4)
   end)
end
