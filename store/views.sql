-- The curated set, as views over the append-only tables. Every migration makes them again.

-- Each person's last word on each subject.
CREATE OR REPLACE VIEW standing_decisions AS
SELECT * FROM decisions
QUALIFY value <> '' AND seq = max(seq) OVER (
    PARTITION BY instruction_id, annotator, kind, tool_id, field, start, "end",
        CASE WHEN kind = 'span' THEN basis END,
        CASE WHEN kind IN ('label', 'review') THEN queue END
);

-- People's joint word on a pair: the last settlement, else their agreement, else NULL.
CREATE OR REPLACE VIEW labels AS
WITH latest AS (
    SELECT * FROM standing_decisions WHERE kind = 'label'
    QUALIFY row_number() OVER (
        PARTITION BY instruction_id, tool_id, annotator ORDER BY queue = 'settle' DESC, seq DESC
    ) = 1
), counted AS (
    SELECT * FROM latest
    QUALIFY coalesce(seq = max(seq) FILTER (queue = 'settle') OVER (PARTITION BY instruction_id, tool_id), true)
)
SELECT instruction_id, tool_id,
    CASE WHEN count(DISTINCT value = 'needed') = 1 THEN any_value(value = 'needed') END AS needed,
    arg_max(value, seq) AS label,
    string_agg(annotator || ': ' || replace(value, '_', ' '), '; ' ORDER BY annotator) AS said
FROM counted GROUP BY instruction_id, tool_id;

-- The last decision that bears on each instruction's trajectory.
CREATE OR REPLACE VIEW last_decisions AS
SELECT instruction_id, max(seq) AS decided FROM decisions
WHERE kind IN ('label', 'edit', 'span', 'retry') GROUP BY instruction_id;

CREATE OR REPLACE VIEW pairs AS
WITH imported AS (
    SELECT id AS instruction_id, split, unnest(gold) AS tool_id,
        unnest(list_transform(gold, lambda tool: list_contains(unknown, tool))) AS unknown,
        unnest(list_transform(gold, lambda tool: list_contains(contested, tool))) AS contested,
        false AS added
    FROM instructions WHERE live
), gold AS (
    SELECT * FROM imported
    UNION ALL
    SELECT l.instruction_id, i.split, l.tool_id, false, false, true
    FROM labels l JOIN instructions i ON i.live AND i.id = l.instruction_id
    WHERE NOT list_contains(i.gold, l.tool_id) AND l.needed IS DISTINCT FROM false
)
SELECT g.instruction_id, g.tool_id,
    CASE
        WHEN g.unknown THEN nullif(l.needed, true)
        WHEN l.said IS NOT NULL THEN l.needed
        WHEN NOT g.contested THEN v.kept
    END AS kept,
    v.score,
    CASE WHEN l.said IS NOT NULL THEN 'person' ELSE v.stage END AS stage,
    CASE
        WHEN g.unknown AND l.needed IS DISTINCT FROM false
            THEN 'This names no single tool of the catalog. Import the tool, or drop it in the audit.'
        WHEN l.said IS NOT NULL AND l.needed IS NULL THEN 'People disagree (' || l.said || ').'
        WHEN l.said IS NOT NULL THEN 'Decided by ' || l.said || '.'
        WHEN g.contested THEN 'Repeats of this instruction disagree about this tool. A person must decide.'
        ELSE coalesce(v.reason, 'Not curated yet.')
    END AS reason,
    g.split, g.added, g.unknown, g.contested, l.label,
    v.kept AS machine_kept, v.stage AS machine_stage, v.reason AS machine_reason,
    len(v.shared_words) > 0 AS content_word, v.shared_words, v.paraphrase, v.judge, v.answer, v.clause,
    v.doubt, v.rival, v.undocumented, v.recipe
FROM gold g
LEFT JOIN (SELECT * FROM verdicts WHERE live) v USING (instruction_id, tool_id)
LEFT JOIN labels l USING (instruction_id, tool_id);

CREATE OR REPLACE VIEW leaks AS
SELECT instruction_id, unnest(leaks, recursive := true) FROM trajectories WHERE live;

CREATE OR REPLACE VIEW substeps AS
SELECT *, nullif(list_position(candidates, tool), 0) AS rank FROM (
    SELECT instruction_id, generate_subscripts(substeps, 1) - 1 AS "index", unnest(substeps, max_depth := 2)
    FROM trajectories WHERE live
);

-- What `goldsift sql` documents: current records only.
CREATE SCHEMA IF NOT EXISTS curated;
CREATE OR REPLACE VIEW curated.tools AS SELECT * EXCLUDE (digest, live) FROM main.tools WHERE live;
CREATE OR REPLACE VIEW curated.instructions AS
SELECT id, instruction, gold, split, unknown, contested, source FROM main.instructions WHERE live;
CREATE OR REPLACE VIEW curated.pairs AS FROM main.pairs;
CREATE OR REPLACE VIEW curated.trajectories AS
SELECT * EXCLUDE (substeps, leaks, decided, live) FROM main.trajectories WHERE live;
CREATE OR REPLACE VIEW curated.substeps AS FROM main.substeps;
CREATE OR REPLACE VIEW curated.leaks AS FROM main.leaks;
CREATE OR REPLACE VIEW curated.decisions AS FROM main.standing_decisions;
CREATE OR REPLACE VIEW curated.split_overlaps AS FROM main."overlaps";
CREATE OR REPLACE VIEW curated.recipes AS FROM main.recipes;
