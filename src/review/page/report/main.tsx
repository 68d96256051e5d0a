// The report of `train`, `compare`, `eval` or `trace`: its outline, with the conclusion first.
import "../shared/base.css";
import "./report.css";
import { render } from "preact";
import { useState } from "preact/hooks";
import type { Card, Outline } from "../../outline/outline.js";
import { embeddedData, Notes, TopBar } from "../shared/shell.js";
import { Claim, Panels } from "./panels.js";

const Stat = ({ name, value, details }: Card) => (
  <div class="stat card">
    <span class="caption">{name}</span>
    <strong>{value}</strong>
    {details.map((detail) => (
      <span key={detail} class="muted">
        {detail}
      </span>
    ))}
  </div>
);

/** Shows one part at a time, so that the page's length does not grow with their number. */
function Parts({ title, each, first }: NonNullable<Outline["parts"]>) {
  const [chosen, choose] = useState(first);
  return (
    <section class="parts">
      <nav aria-label={title}>
        <h2>{title}</h2>
        {each.map(({ label }, index) => (
          <button key={index} type="button" aria-pressed={index === chosen} onClick={() => choose(index)}>
            {label}
          </button>
        ))}
      </nav>
      <Panels {...each[chosen]!} />
    </section>
  );
}

const Report = ({
  command,
  subject,
  conclusion,
  scope,
  outcome,
  notes,
  claim,
  cards,
  sections,
  parts,
}: Outline) => (
  <>
    <TopBar page={command} subject={subject} detail="" />
    <main>
      <header>
        <p class="conclusion">{conclusion}</p>
        {[...scope, ...outcome].map((line) => (
          <p class="muted" key={line}>
            {line}
          </p>
        ))}
      </header>
      {notes.length > 0 && (
        <div class="notes">
          <Notes notes={notes} />
        </div>
      )}
      {cards.length > 0 && (
        <div class="stats">
          {cards.map((card) => (
            <Stat key={card.name} {...card} />
          ))}
        </div>
      )}
      {claim && (
        <section class="panel card">
          <Claim {...claim} />
        </section>
      )}
      <Panels sections={sections} subject={subject} />
      {parts && <Parts {...parts} />}
    </main>
  </>
);

const outline = embeddedData<Outline>()!;
document.title = `${outline.subject} · probe ${outline.command}`;
render(<Report {...outline} />, document.body.appendChild(document.createElement("div")));
