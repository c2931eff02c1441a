--- Downloads, against a server on this host.
local files = require "support.files"
local lfs = require "lfs"
local process = require "support.process"
local socket = require "socket"

local FIXTURES = files.root .. "/tests/fixtures/pretrained"
local SNAPSHOT = "snapshots/" .. ("c0ffee1234"):rep(4)

local LOAD = ([[
   local dpt = require "dptlua"
   local expected = dpt.io.load "%s/expected.safetensors"
   local model = dpt.load(arg[1], { cache = arg[2] })
   assert((model(expected.x) - expected.transformers):abs():max():item() < 1e-5)
   print("right", model.classes[2])
]]):format(FIXTURES)

local server, port, log, home

local function environment(changes)
   local env = { HF_ENDPOINT = "http://127.0.0.1:" .. port, HF_HOME = home, no_proxy = "*" }
   for name in ("HF_HUB_CACHE HF_TOKEN HF_HUB_OFFLINE HF_HUB_DOWNLOAD_TIMEOUT"):gmatch "%S+" do
      env[name] = false
   end
   for name, value in pairs(changes or {}) do
      env[name] = value
   end
   return env
end

local function load(name, changes, ranks)
   return process.script(LOAD, { name }, { env = environment(changes), ranks = ranks })
end

local function files_under(folder, found)
   found = found or {}
   for _, name in ipairs(files.list(folder)) do
      local path = folder .. "/" .. name
      if lfs.attributes(path, "mode") == "directory" then
         files_under(path, found)
      else
         found[#found + 1] = path:match "/hub/[^/]*/(.*)" or path
      end
   end
   return found
end

local SMALL_FILES = { SNAPSHOT .. "/config.json", SNAPSHOT .. "/preprocessor_config.json" }

local function fails(result, ...)
   assert.equal(1, result.status)
   for _, text in ipairs { ... } do
      assert.equal(1, process.count(result.stderr, text), result.stderr)
   end
end

setup(function()
   log = files.temp_folder() .. "/log"
   local script = files.root .. "/tests/lua/support/hub_server.lua"
   server = io.popen(process.quote { process.executable, script, FIXTURES .. "/transformers", log })
   port = assert(server:read "n")
end)

teardown(function()
   assert(socket.connect("127.0.0.1", port)):send "GET /quit HTTP/1.1\r\n"
   server:close()
end)

before_each(function()
   home = files.temp_folder()
   files.write(log, "")
end)

describe("a name on the Hub", function()
   it("is downloaded into Hugging Face's cache, and then needs no server", function()
      assert.matches("right\tbee", process.succeeded(load "hf:good/vit").stdout)
      local weights = SNAPSHOT .. "/model.safetensors"
      assert.same({ "refs/main", SMALL_FILES[1], weights, SMALL_FILES[2] }, files_under(home))
      assert.is_true(files.exists(home .. "/hub/models--good--vit/" .. weights))
      files.write(log, "")
      process.succeeded(load "hf:good/vit")
      process.succeeded(load("hf:good/vit", { HF_HUB_OFFLINE = "1" }))
      assert.equal("", files.read(log))
   end)

   it("is downloaded once a job, and only rank 0 needs the cache", function()
      local own_cache = 'arg[2] = "cache" .. require("dptlua").dist.rank()\n'
      local result = process.script(
         own_cache .. LOAD,
         { "hf:good/vit@v2" },
         { env = environment(), ranks = 3 }
      )
      assert.equal(3, process.count(process.succeeded(result).stdout, "right"))
      assert.equal(1, process.count(result.stderr, "Loaded 32 arrays from hf:good/vit@v2"))
      assert.equal(1, process.count(files.read(log), "GET /good/vit/resolve/v2/model.safetensors"))
      assert.same({ "cache0", "script.lua" }, files.list(result.cwd))
   end)

   it("serves eval and predict", function()
      local photo = files.root .. "/tests/fixtures/images/photo.jpg"
      local options = { env = environment() }
      local result = process.dptlua({ "predict", "hf:good/vit", photo, "--json" }, options)
      local label = process.succeeded(result).stdout:match '"class":"%l%l%l".*"label":(%d)'
      local list = files.write(home .. "/list.txt", ("%s %s\n"):format(photo, label))
      result = process.dptlua({ "eval", "hf:good/vit", "--data", list }, options)
      assert.matches('{"accuracy":1%.?0?,"count":1,', process.succeeded(result).stdout)
   end)

   it("sends the token to the Hub, and not on to another host", function()
      fails(load "hf:private/vit", "hf:private/vit", "HF_TOKEN", "401")
      process.succeeded(load("hf:private/vit", { HF_TOKEN = "secret" }))
      files.write(home .. "/token", "secret\n")
      process.succeeded(load "hf:moved/vit")
      assert.matches("GET /moved/vit/resolve/main/model.safetensors Bearer secret", files.read(log))
      assert.matches("GET /cdn/vit/resolve/main/model.safetensors \n", files.read(log))
      fails(load("hf:other/vit", { HF_TOKEN = "a\r\nb" }), "odd character")
   end)

   it("outlasts a busy server and a cut connection", function()
      for _, owner in ipairs { "busy", "flaky", "rangeless" } do
         process.succeeded(load("hf:" .. owner .. "/vit"))
      end
      assert.matches("/flaky/vit/resolve/main/model.safetensors bytes=5000%-", files.read(log))
   end)

   it("stays inside the cache whatever the name or the server says", function()
      for _, name in ipairs { "hf:", "hf:../x", "hf:a/b/c", "hf:a/b@../c", "hf:a b", "hf:a--b" } do
         fails(load(name), "is not the name of a model")
      end
      assert.equal("", files.read(log))
      process.succeeded(load "hf:devious/vit")
      assert.equal("snapshots/main/config.json", files_under(home)[1])
   end)
end)

describe("a failed download names the cause and leaves nothing half written:", function()
   it("an unknown name, on all ranks at once", function()
      fails(load("hf:missing/vit", {}, 2), "no model of that name", "Repository not found")
      assert.same({}, files.list(home))
   end)

   it("offline mode", function()
      fails(load("hf:good/vit", { HF_HUB_OFFLINE = "1" }), "not in the cache", "HF_HUB_OFFLINE")
      assert.equal("", files.read(log))
   end)

   it("no server", function()
      local unused = assert(socket.tcp())
      assert(unused:bind("127.0.0.1", 0))
      local endpoint = "http://me:password@127.0.0.1:" .. select(2, unused:getsockname())
      local result = load("hf:good/vit", { HF_ENDPOINT = endpoint })
      unused:close()
      fails(result, "cannot download http://127.0.0.1", "4 attempts")
      assert.matches("[Cc]onnect", result.stderr)
      assert.not_matches("password", result.stderr)
   end)

   local CASES = {
      { "a failing server", "down", "HTTP status 500", {} },
      { "a page in place of the file", "portal", "what arrived is not a JSON object", {} },
      { "a cut body", "cut", "bytes", SMALL_FILES },
      { "a cut body of no stated length", "unmeasured", "what arrived", SMALL_FILES },
   }
   for _, case in ipairs(CASES) do
      it(case[1], function()
         fails(load("hf:" .. case[2] .. "/vit"), "cannot download", case[3])
         assert.same(case[4], files_under(home))
      end)
   end

   it("a full disk", function()
      local script = files.write(files.temp_folder() .. "/load.lua", LOAD)
      local limited = { "sh", "-c", 'ulimit -f 8; exec "$@"', "sh", process.executable }
      table.move({ script, "hf:good/vit" }, 1, 2, #limited + 1, limited)
      fails(process.run(limited, { env = environment() }), "cannot write", "File too large")
      assert.same(SMALL_FILES, files_under(home))
   end)

   it("a kill", function()
      local script = files.write(files.temp_folder() .. "/load.lua", LOAD)
      local killer =
         [["$@" & until grep -q 'GET.*safetensors' "$0"; do sleep 0.05; done; kill -9 $!]]
      local words = { "sh", "-c", killer, log, process.executable, script, "hf:stalled/vit" }
      process.succeeded(process.run(words, { env = environment() }))
      assert.same(SMALL_FILES, files_under(home))
   end)
end)
