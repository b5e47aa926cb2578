"""The machine's work on each instruction: saving it, reading it back, and finding what is out of date."""

from collections.abc import Iterator, Sequence

from goldsift.records import Assessment, Case, Trajectory, Verdict
from goldsift.store import datasets
from goldsift.store.database import Store, among, id_list

CHUNK = 1000


def load(store: Store, ids: Sequence[str], assessments: bool = True, trajectories: bool = True) -> list[Case]:
    """The cases of these instructions, in id order. Results that are about to be replaced can be left out."""
    return list(map(Case.model_validate_json, load_json(store, ids, assessments, trajectories).values()))


def load_json(store: Store, ids: Sequence[str], assessments: bool = True, trajectories: bool = True) -> dict[str, str]:
    wanted = among("instruction_id")
    rows = store.rows(
        f"""SELECT id, json_object(
            'instruction', i, 'assessment', a.record, 'trajectory', t.record,
            'overrides', coalesce(p.overrides, MAP {{}}), 'labels', coalesce(l.labels, MAP {{}}),
            'either_with', coalesce(l.either_with, MAP {{}}),
            'disputed', coalesce(x.disputed, []), 'no_tool', id IN (SELECT instruction_id FROM no_tools WHERE {wanted}),
            'waiting', coalesce(w.reason, ''), 'revisions', coalesce(r.revisions, []),
            'decided', coalesce(d.decided, 0), 'duplicate_of', o.other_id,
            'audited_blind', id IN (SELECT instruction_id FROM standing_decisions
                WHERE kind = 'review' AND value = 'done' AND queue IN ('measure', 'test') AND {wanted})
                AND list_has_all(coalesce(map_keys(l.labels), []), i.gold)) AS record
        FROM (FROM instructions WHERE live AND {among("id")}) i
        LEFT JOIN (SELECT instruction_id AS id, to_json(a) AS record FROM assessments a
            WHERE {assessments} AND live AND {wanted}) a USING (id)
        LEFT JOIN (SELECT instruction_id AS id, to_json(t) AS record FROM trajectories t
            WHERE {trajectories} AND live AND {wanted}) t USING (id)
        LEFT JOIN (SELECT instruction_id AS id, map(list(tool_id), list(kept)) AS overrides FROM overrides
            WHERE kept IS NOT NULL AND {wanted} GROUP BY ALL) p USING (id)
        LEFT JOIN (SELECT instruction_id AS id, map(list(tool_id), list(label)) AS labels,
                map(list(tool_id), list(either_with)) AS either_with
            FROM labels WHERE needed IS NOT NULL AND {wanted} GROUP BY ALL) l USING (id)
        LEFT JOIN (SELECT instruction_id AS id, list(tool_id ORDER BY tool_id) AS disputed FROM labels
            WHERE needed IS NULL AND {wanted} GROUP BY ALL) x USING (id)
        LEFT JOIN (SELECT instruction_id AS id, reason FROM waiting WHERE {wanted}) w USING (id)
        LEFT JOIN (SELECT instruction_id AS id, list(to_json(d) ORDER BY seq) AS revisions
            FROM standing_decisions d
            WHERE kind IN ('edit', 'span', 'retry') AND {wanted} GROUP BY ALL) r USING (id)
        LEFT JOIN (SELECT instruction_id AS id, decided FROM last_decisions WHERE {wanted}) d USING (id)
        LEFT JOIN (SELECT instruction_id AS id, min(other_id) AS other_id FROM "overlaps"
            WHERE {wanted} GROUP BY ALL) o USING (id)
        ORDER BY id""",
        id_list(ids),
    )
    return {row["id"]: row["record"] for row in rows}


def chunks(ids: Sequence[str], size: int = CHUNK) -> Iterator[Sequence[str]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))


def stream(store: Store, ids: Sequence[str] | None = None) -> Iterator[Case]:
    """Cases in id order (all of them by default), read in chunks so that others get at the project too."""
    for chunk in chunks(datasets.instruction_ids(store) if ids is None else sorted(ids)):
        yield from load(store, chunk)


def unassessed(store: Store, recipe: str) -> list[str]:
    return store.column(
        """SELECT id FROM instructions WHERE live
        AND id NOT IN (SELECT instruction_id FROM assessments WHERE live AND recipe = ?) ORDER BY id""",
        [recipe],
    )


def stale(store: Store, recipe: str, live: bool = True) -> list[str]:
    """Instructions with no finished trajectory for this recipe and for people's latest decisions.
    With `live` false, one that is stored beside the project's own results counts too."""
    return store.column(
        f"""SELECT id FROM instructions WHERE live AND id NOT IN (
            SELECT instruction_id FROM trajectories t LEFT JOIN last_decisions d USING (instruction_id)
            WHERE {"live" if live else "usable"} AND recipe = ? AND status <> 'pending'
                AND t.decided = coalesce(d.decided, 0)
        ) ORDER BY id""",
        [recipe],
    )


def made_under(store: Store, recipe: str, ids: Sequence[str]) -> set[str]:
    """Those of the instructions whose trajectory is this recipe's."""
    query = f"SELECT instruction_id FROM trajectories WHERE live AND recipe = $recipe AND {among('instruction_id')}"
    return set(store.column(query, {"recipe": recipe, **id_list(ids)}))


def last_decision(store: Store, instruction_id: str) -> int:
    query = "SELECT coalesce(max(decided), 0) FROM last_decisions WHERE instruction_id = ?"
    return store.column(query, [instruction_id])[0]


def overruled(store: Store) -> list[str]:
    """Instructions that people have decided something about since their trajectory was written."""
    return store.column(
        """SELECT instruction_id FROM trajectories t JOIN last_decisions d USING (instruction_id)
        WHERE live AND t.decided <> d.decided ORDER BY ALL"""
    )


def save_recipe(store: Store, recipe: str, settings: str) -> None:
    """Records the settings that a recipe's hash stands for."""
    with store.write() as db:
        db.execute(
            "INSERT INTO recipes (recipe, settings) SELECT $1, $2 WHERE $1 NOT IN (SELECT recipe FROM recipes)",
            [recipe, settings],
        )


def save_assessments(store: Store, recipe: str, assessments: Sequence[Assessment]) -> None:
    with store.write():
        store.retire("assessments", "instruction_id", [assessment.instruction_id for assessment in assessments])
        store.append("assessments", [{**assessment.model_dump(), "recipe": recipe} for assessment in assessments])


def save_trajectories(
    store: Store, recipe: str, verdicts: Sequence[Verdict], trajectories: Sequence[Trajectory], live: bool = True
) -> None:
    """An import retires the assessment of an instruction that it replaces. Work on the old one is then not saved.

    Each recipe's last results stay `usable` while their instruction is unchanged, so that two can be compared."""
    with store.write() as db:
        query = f"SELECT instruction_id FROM assessments WHERE live AND {among('instruction_id')}"
        ids = set(store.column(query, id_list([trajectory.instruction_id for trajectory in trajectories])))
        for table, records in (("verdicts", verdicts), ("trajectories", trajectories)):
            db.execute(
                f"""UPDATE {table} SET live = live AND NOT $live, usable = usable AND recipe <> $recipe
                WHERE (live AND $live OR usable AND recipe = $recipe) AND {among("instruction_id")}""",
                id_list(list(ids)) | {"live": live, "recipe": recipe},
            )
            marks = {"recipe": recipe, "live": live}
            store.append(table, [record.model_dump() | marks for record in records if record.instruction_id in ids])


def make_live(store: Store, recipe: str) -> None:
    """Makes the recipe's results the project's own."""
    with store.write() as db:
        for table in ("verdicts", "trajectories"):
            db.execute(f"UPDATE {table} SET live = NOT live WHERE live <> (usable AND recipe = ?)", [recipe])


def failed(store: Store, recipe: str) -> list[str]:
    return store.column(
        "SELECT instruction_id FROM trajectories WHERE live AND recipe = ? AND status = 'failed' ORDER BY ALL", [recipe]
    )


def by_settings(store: Store, ids: Sequence[str]) -> dict[str, list[str]]:
    """The instructions, grouped by the settings (as JSON) under which their trajectories were written."""
    rows = store.rows(
        f"""SELECT settings, list(instruction_id ORDER BY instruction_id) AS ids
        FROM trajectories JOIN recipes USING (recipe) WHERE live AND {among("instruction_id")} GROUP BY ALL""",
        id_list(ids),
    )
    return {row["settings"]: row["ids"] for row in rows}
