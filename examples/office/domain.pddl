; Each errand names where it starts, so that its learned cost can differ from place to place.
(define (domain office)
  (:requirements :typing :negative-preconditions)
  (:types place)
  (:constants a b c d mailroom office - place)
  (:predicates (at ?p - place) (brews ?p - place) (follows ?next ?last - place)
               (wants-coffee) (wants-mail) (delivered) (seen ?p - place))

  (:action get-coffee
    :parameters (?from ?to - place)
    :precondition (and (at ?from) (brews ?to) (wants-coffee))
    :effect (and (at ?to) (not (at ?from)) (not (wants-coffee))))

  (:action get-mail
    :parameters (?from - place)
    :precondition (and (at ?from) (wants-mail))
    :effect (and (at mailroom) (not (at ?from)) (not (wants-mail))))

  (:action deliver
    :parameters (?from - place)
    :precondition (and (at ?from) (not (wants-coffee)) (not (wants-mail)))
    :effect (and (at office) (not (at ?from)) (delivered)))

  (:action patrol
    :parameters (?from ?to - place)
    :precondition (and (at ?from) (seen ?from) (follows ?to ?from))
    :effect (and (at ?to) (not (at ?from)) (seen ?to))))
