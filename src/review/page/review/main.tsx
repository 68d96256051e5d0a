import "../shared/base.css";
import "./queue.css";
import "./reader.css";
import "./outline.css";
import "./narrow.css";
import { render } from "preact";
import type { ReviewData, SavedReview } from "../../review-data.js";
import { embeddedData } from "../shared/shell.js";
import { App } from "./app.js";
import { listenForKeys } from "./keys.js";
import { callServer } from "./server.js";
import { openSession } from "./session.js";

const data = embeddedData<SavedReview>() ?? (await callServer<ReviewData>("data"));
const session = openSession(data);
if (!session.readOnly) {
  await session.labels.follow();
  session.refresh();
}
document.title = `${data.stores[0]!.name} · probe review`;
listenForKeys(session);
render(<App session={session} />, document.body.appendChild(document.createElement("div")));
