--- Runs the manual's code blocks and, through their commands, the examples. A block of `text` is
--- data or output, and no code.
local datasets = require "support.datasets"
local files = require "support.files"
local lfs = require "lfs"
local manual = require "support.manual"
local process = require "support.process"
local published = require "support.published"

--- All that is not run here, as the start of a command, a page's language, or an example's path.
--- Each has the test that runs it `by` a text found there, or the `reason` that none does.
local EXCEPTIONS = {
   { "docs/embedding.md in c", test = "lua/install_spec.lua", by = "docs/embedding.md" },
   { "cmake -S examples/embed", test = "lua/install_spec.lua", by = '"cmake", "-S", example' },
   { "mpirun -np 2 build/embed/", test = "lua/install_spec.lua", by = "/surrogate.lua" },
   { "examples/embed/", test = "lua/install_spec.lua", by = "examples/embed" },
   { "examples/slurm.sbatch", test = "lua/preemption_spec.lua", by = "examples/slurm.sbatch" },
   { "examples/configs/", test = "lua/config_spec.lua", by = "examples/configs" },
   { "examples/param_server/", test = "lua/docs_spec.lua", by = "the demo" },
   { "dptlua-bundle/check", test = "lua/bundle_spec.lua", by = 'bundle .. "/check"' },

   -- These install packages, as root, so only `make check-packages` runs them.
   { "make run", test = "packages/steps", by = "make run" },
   { "make test", test = "packages/steps", by = "make test" },
   { "make package", test = "packages/steps", by = "make package" },
   { "make install", test = "packages/steps", by = "install PREFIX=" },
   { "sudo apt-get install ./build/", test = "packages/steps", by = "apt_install /shelf/dptlua_" },

   { "make bench", reason = "it installs PyTorch, and takes minutes on an idle machine" },
   { "tar xf dptlua-bundle", reason = "the archive takes minutes to pack" },
   {
      "luarocks --lua-version 5.4 --local make",
      reason = "it installs in the home folder; packages/steps builds that rockspec into a tree",
   },
   { 'eval "$(luarocks', reason = "it only sets the paths of that installation" },
}

--- Where the commands say that their data is; the tests put a real data set there.
local SAMPLE_DATA = "/usr/share/datasets/fashion-mnist"

local TIMEOUT_SECONDS = 600

--- The model that the docs name is in a cache, with random weights, so nothing is downloaded.
local function offline_hub()
   local cache = files.temp_folder()
   local snapshot = cache .. "/models--timm--resnet18.a1_in1k/snapshots/main"
   files.write(snapshot .. "/config.json", '{"architecture": "resnet18", "pretrained_cfg": {}}')
   local fixtures = files.root .. "/tests/fixtures/pretrained"
   published.write_resnet(fixtures, "resnet18", snapshot .. "/model.safetensors")
   return cache
end

local ENV = {
   HF_HUB_CACHE = offline_hub(),
   HF_HUB_OFFLINE = "1",
   HOME = files.temp_folder(), -- for the REPL's history
   SCRATCH = files.temp_folder(),
   SLURM_JOB_ID = "1",
}

--- An empty folder but for what the commands expect in the root of the repository.
local function checkout()
   local cwd = files.temp_folder()
   assert(lfs.link(process.executable, cwd .. "/dptlua", true))
   assert(lfs.link(files.root .. "/examples", cwd .. "/examples", true))
   files.write(cwd .. "/photo.jpg", files.read(datasets.fixtures .. "rgb.png"))
   return cwd
end

local function shell(command, cwd, stdin)
   local options = { cwd = cwd, stdin = stdin, timeout = TIMEOUT_SECONDS, env = ENV }
   return process.succeeded(process.run({ "sh", "-c", command }, options))
end

--- Later flags win, so these make any command short.
local function shorten(command)
   if command:find "dptlua eval" then
      return command .. " --val-split 0.002"
   elseif not (command:find "examples/%S+%.[ly]" or command:find "%-%-out ") then
      return command
   end
   local batch = command:find "%-%-batch%-per%-rank" and " --batch-per-rank 2" or " --batch 4"
   local size = command:find "image_folder" and " --size 96" or " --size 32"
   return command:gsub("%-%-data%s+%S+", "--data " .. SAMPLE_DATA) .. " --steps 1" .. size .. batch
end

--- What no test here runs, each as `{ place, text }`, and the words of the commands that one does.
local not_run, is_used = {}, {}

--- For each language, a function that makes a block's tests. A page's blocks share a folder, so
--- each may use what those before it made.
local add_tests = {}

function add_tests.text() end

--- A script whose first line is its file's name is saved, for a later command to run.
function add_tests.lua(block, cwd)
   local name = block.code:match "^%-%- ([%w_]+%.lua)\n"
   if name then
      files.write(cwd .. "/" .. name, block.code)
      return table.insert(not_run, { block.place, name })
   end
   it(block.place .. " runs", function()
      process.succeeded(process.script(block.code, {}, { timeout = TIMEOUT_SECONDS, env = ENV }))
   end)
end

function add_tests.yaml(block, cwd)
   it(block.place .. " trains", function()
      files.write(cwd .. "/job.yaml", block.code)
      shell(shorten "./dptlua train job.yaml --data any --out job --no-checkpoint", cwd)
   end)
end

function add_tests.sh(block, cwd)
   for line in block.code:gsub("\\\n", " "):gmatch "[^\n]+" do
      local command = (" " .. line):gsub("%s+#.*", ""):sub(2)
      if command:find "%./dptlua%f[%s%z]" then
         for word in command:gmatch "%S+" do
            is_used[word] = is_used[word] or not command:find "%-%-help"
         end
         it(block.place .. " runs " .. command, function()
            shell(shorten(command), cwd)
         end)
      elseif command ~= "" then
         table.insert(not_run, { block.place, command })
      end
   end
end

--- A session at the REPL: `$ COMMAND`, and then each `> ENTRY` with what it prints.
function add_tests.console(block, cwd)
   it(block.place .. " prints what it shows", function()
      local command, session = block.code:match "^%$ ([^\n]+)\n(.*)"
      local entries, expected = {}, {}
      for line in session:gmatch "[^\n]*\n" do
         table.insert(line:find "^> " and entries or expected, (line:gsub("^> ", "")))
      end
      local output = shell(command .. " -i", cwd, table.concat(entries)).stdout
      assert.equal(table.concat(expected), (output:gsub("> ", ""):gsub("\n+$", "\n")))
   end)
end

for _, page in ipairs(manual.pages) do
   local cwd = checkout()
   for _, block in ipairs(manual.code_blocks(page)) do
      if add_tests[block.language] then
         add_tests[block.language](block, cwd)
      else
         table.insert(not_run, { block.place, ("%s in %s"):format(page, block.language) })
      end
   end
end

for path in shell("find examples -type f", files.root).stdout:gmatch "[^\n]+" do
   table.insert(not_run, { "an example", path })
end

local function covers(exception, text)
   return text:sub(1, #exception[1]) == exception[1]
end

it("leaves out no code block and no example but for the exceptions", function()
   local forgotten = {}
   for _, item in ipairs(not_run) do
      local is_covered = is_used[item[2]]
      for _, exception in ipairs(EXCEPTIONS) do
         is_covered = is_covered or covers(exception, item[2])
      end
      forgotten[#forgotten + 1] = not is_covered and table.concat(item, ": ") or nil
   end
   assert.same({}, forgotten)
end)

for _, exception in ipairs(EXCEPTIONS) do
   it("still has grounds for the exception " .. exception[1], function()
      local is_needed = false
      for _, item in ipairs(not_run) do
         is_needed = is_needed or covers(exception, item[2])
      end
      assert(is_needed, "the manual and the examples no longer have it")
      if not exception.reason then
         local test = files.read(files.root .. "/tests/" .. exception.test)
         assert(test:find(exception.by, 1, true), exception.test .. " no longer runs it")
      end
   end)
end
