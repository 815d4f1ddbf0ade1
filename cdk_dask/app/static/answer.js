// Answer: the most useful questions, one large picture at a time or a grid of one concept.

import { api, counted, fill, h, key, noPictures, oneAtATime, picture, pictureUrl, place, run, saveAnswer, showProgress } from "./shared.js";

const GRID = 8;
const CHOICES = [["yes", "Yes", "Y"], ["no", "No", "N"], ["skip", "Skip", "S"]];
const WORTH_APPLYING = 10; // answers a concept

export async function answer({ concept = null, layout = "one" }) {
  const isGrid = layout === "grid";
  const alone = oneAtATime();
  const history = [];
  const stage = h("div");
  let questions = [];
  let current = 0;

  async function ask() {
    const found = await api("questions", { count: isGrid ? GRID : 2, concept, one_concept: isGrid });
    if (!isGrid && found[1] && run.has_pictures) new Image().src = pictureUrl(found[1].id, "large"); // likely next
    questions = found.slice(0, isGrid ? GRID : 1).map((question) => ({ ...question, frame: picture(question.id, isGrid ? "small" : "large") }));
    current = 0;
  }

  async function record(question, choice) {
    const { id, concept } = question;
    const step = { questions, question, before: question.choice, choice };
    if (choice === "skip") await api("skip", { id, concept });
    else step.earlier = await saveAnswer(id, concept, choice === "yes");
    history.push(step);
    question.choice = choice;
  }

  async function advance() {
    current = questions.findIndex((question) => !question.choice);
    if (current < 0) {
      await ask();
      scrollTo(0, 0);
    }
    draw();
  }

  const choose = alone(async (choice, question = questions[current]) => {
    const isAnswered = ["yes", "no"].includes(question?.choice);
    if (!question || (isAnswered && choice === "skip")) return;
    await record(question, choice);
    await advance();
  });

  const undo = alone(async () => {
    const step = history.at(-1);
    if (!step) return;
    const { id, concept } = step.question;
    history.pop();
    if (step.choice !== "skip") showProgress(await api("undo", { id, concept, given: step.choice === "yes", earlier: step.earlier }));
    step.question.choice = step.before;
    questions = step.questions;
    current = questions.indexOf(step.question);
    draw();
  });

  function move(by) {
    current = (current + by + questions.length) % questions.length;
    draw();
  }

  // The second half of a double click would answer about the next picture.
  const buttons = (question, hasKeys) =>
    CHOICES.map(([choice, title, letter]) =>
      h(`button.${choice}`, { ariaPressed: question.choice === choice, onclick: (event) => event.detail < 2 && choose(choice, question) }, title, hasKeys && key(letter)));

  const large = (question) => [
    h("h1.question", "Does this picture show ", h("bdi", question.concept), "?"),
    question.frame,
    h("p.caption", h("a", { href: place("photo", { id: question.id }) }, question.id), !run.has_pictures && ` · Tags: ${question.tags.join(", ") || "none"}`),
    h("div.choices", buttons(question, true)),
  ];

  const grid = () => [
    h("h1.question", "Which of these show ", h("bdi", questions[0].concept), "?"),
    h("ul.tiles.asking", questions.map((question, at) => h("li", { ariaCurrent: at === current }, question.frame, h("div.choices", buttons(question, at === current))))),
  ];

  function draw() {
    const goal = WORTH_APPLYING * run.concepts.length;
    fill(
      stage,
      !questions.length ? h("p.empty", "There is nothing left to ask here.") : isGrid ? grid() : large(questions[0]),
      h("div.foot",
        h("button.quiet", { onclick: undo, disabled: !history.length }, "Undo", key("U")),
        h("p", { role: "status" }, `${counted(run.answers, "answer")} saved. `,
          run.answers < goal ? `Aim for ${goal}, ten a concept.` : run.unapplied > 0 && h("a", { href: "#apply" }, "Apply them")),
        h("progress", { value: run.answers, max: goal, ariaLabel: "Answers so far" })),
    );
  }

  const here = (changes) => place("answer", Object.entries({ concept, layout, ...changes }).filter(([, value]) => value));
  const names = run.concepts.toSorted((a, b) => a.localeCompare(b));
  const view = h("section.answer",
    noPictures(),
    h("div.bar",
      h("select", { ariaLabel: "Concept", onchange: ({ target }) => (location.hash = here({ concept: target.value })) },
        h("option", { value: "" }, "All concepts"), names.map((name) => h("option", { value: name, selected: name === concept }, name))),
      h("nav.switch", [["one", "One"], ["grid", "Grid"]].map(([value, title]) => h("a", { href: here({ layout: value }), ariaCurrent: layout === value }, title)))),
    stage);
  view.keys = { y: () => choose("yes"), n: () => choose("no"), s: () => choose("skip"), u: undo, backspace: undo };
  if (isGrid) Object.assign(view.keys, { arrowright: () => move(1), arrowleft: () => move(-1) });
  await ask();
  draw();
  return view;
}
