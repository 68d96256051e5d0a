// Tests call the library for speed, and assert messages as the command line words them. The library's own wording
// is tested in test/library.
import { nameOptionsAsFlags } from "../../src/base/user-error.js";

nameOptionsAsFlags();
