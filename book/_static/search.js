// The search page. SEARCH_ENTRIES is written by bertprobe.publish.search; Stemmer and stopwords are Sphinx's.
"use strict";

const SNIPPET_LENGTH = 220;
const SNIPPET_CONTEXT = 70;
const SEPARATORS = /[^\p{L}\p{N}]+/gu;
const STEMMER = new Stemmer();
const VOCABULARY = [...new Set(SEARCH_ENTRIES.flatMap((entry) => splitWords(`${entry.titles} ${entry.text}`)))];

function splitWords(text) {
  return text.normalize("NFKC").toLowerCase().split(SEPARATORS).filter(Boolean);
}

// Return the source of a regular expression that matches `term` with or without its hyphens, and its inflections.
// An English term must start a word. A Korean one need not, because compounds are written without spaces.
function buildPattern(term) {
  const words = splitWords(term);
  const lastWord = words.pop();
  const stem = STEMMER.stemWord(lastWord);
  const inflections = VOCABULARY.filter((word) => word[0] === stem[0] && STEMMER.stemWord(word) === stem);
  const forms = [lastWord + (lastWord.length > 3 ? "[a-z]*" : ""), ...inflections].join("|");
  const pattern = [...words, `(?:${forms})`].join("[^\\p{L}\\p{N}]?");
  return /^[a-z0-9]/.test(words[0] ?? lastWord) ? `(?<![a-z0-9])${pattern}(?![a-z])` : pattern;
}

// Rank an exact title first, then terms in a title, then terms by their frequency in the prose, then in cells.
function scoreEntry(entry, query, patterns) {
  if (entry.titles.some((title) => splitWords(title).join("") === splitWords(query).join(""))) return 1000;
  let score = 0;
  for (const pattern of patterns) {
    const [title, text, code] = [entry.titles.join(" "), entry.text, entry.code].map(
      (field) => field.match(pattern)?.length ?? 0,
    );
    if (title + text + code === 0) return 0;
    score += 10 * Math.sign(title) + Math.log1p(text + code / 5);
  }
  return score;
}

function renderSnippet(entry, anyTerm) {
  const isTitleMatch = anyTerm.test(entry.titles.join(" "));
  const text = !isTitleMatch && !anyTerm.test(entry.text) && anyTerm.test(entry.code) ? entry.code : entry.text;
  const offset = isTitleMatch || text.length <= SNIPPET_LENGTH ? 0 : text.search(anyTerm) - SNIPPET_CONTEXT;
  const start = offset > 0 ? text.lastIndexOf(" ", offset) + 1 : 0;
  const end = `${text} `.indexOf(" ", Math.min(start + SNIPPET_LENGTH, text.length));
  const excerpt = (start > 0 ? "… " : "") + text.slice(start, end) + (end < text.length ? " …" : "");
  const paragraph = createElement("p", { className: "context" });
  excerpt.split(anyTerm).forEach((part, index) => {
    paragraph.append(index % 2 ? createElement("mark", { textContent: part }) : part);
  });
  return paragraph;
}

function createElement(tagName, properties) {
  return Object.assign(document.createElement(tagName), properties);
}

function showMatches(query) {
  const allTerms = query.split(/\s+/).filter((term) => splitWords(term).length);
  const contentTerms = allTerms.filter((term) => !stopwords.includes(term.toLowerCase()));
  const sources = (contentTerms.length ? contentTerms : allTerms).map(buildPattern);
  const patterns = sources.map((source) => new RegExp(source, "giu"));
  const anyTerm = new RegExp(`(${sources.join("|")})`, "iu");
  const matches = SEARCH_ENTRIES.map((entry) => ({ entry, score: scoreEntry(entry, query, patterns) }))
    .filter(({ score }) => score > 0)
    .sort((first, second) => second.score - first.score);
  document.getElementById("search-status").textContent =
    `${matches.length || "No"} result${matches.length === 1 ? "" : "s"} for “${query}”.`;
  for (const { entry } of matches) {
    const item = document.querySelector("#search-results ul").appendChild(document.createElement("li"));
    item.append(
      createElement("a", { href: entry.url, textContent: entry.titles.join(" · ") }),
      createElement("small", { textContent: entry.page === entry.titles[0] ? "" : entry.page }),
      renderSnippet(entry, anyTerm),
    );
  }
}

const searchQuery = new URLSearchParams(location.search).get("q")?.trim() ?? "";
const searchField = document.querySelector(".bd-search-container input");
searchField.value = searchQuery;
if (searchQuery) showMatches(searchQuery);
else searchField.focus();
