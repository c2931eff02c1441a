--- dptlua: data-parallel deep learning. This table is the whole public API.
local core = require "dptlua.core"
local evaluation = require "dptlua.evaluation"
local format = require "dptlua.format"

core.tensor_metatable.__tostring = format.tensor

local dpt = {
   version = core.version,

   tensor = core.tensor,
   zeros = core.zeros,
   ones = core.ones,
   full = core.full,
   rand = core.rand,
   randn = core.randn,
   seed = core.seed,
   set_device = require("dptlua.devices").set,
   is_tensor = core.is_tensor,
   concat = core.ops.concat,
   no_grad = require("dptlua.scope").no_grad,

   ops = core.ops,
   losses = require "dptlua.losses",
   metrics = require "dptlua.metrics",
   nn = require "dptlua.nn",
   optim = require "dptlua.optim",
   schedule = require "dptlua.schedule",
   dist = require "dptlua.dist",
   cli = require "dptlua.cli",
   run = require "dptlua.run",
   fit = require "dptlua.fit",
   strategy = require "dptlua.strategy",
   evaluate = evaluation.evaluate,
   predict = evaluation.predict,
   callbacks = require "dptlua.callbacks",
   models = require "dptlua.models",
   load = require("dptlua.importers").load,
   data = require "dptlua.data",
   transforms = require "dptlua.transforms",
   image = require "dptlua.image",
   io = require "dptlua.io",
}

return dpt
